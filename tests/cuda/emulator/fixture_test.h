// A context, a stream and a pool for each of the emulator's tests.
#ifndef EDDY_TESTS_CUDA_EMULATOR_FIXTURE_TEST_H_
#define EDDY_TESTS_CUDA_EMULATOR_FIXTURE_TEST_H_

#include <cuda.h>
#include <nvrtc.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda/emulator/counters.h"

// All four libraries use 0 for success.
#define EXPECT_DONE(call) EXPECT_EQ(static_cast<int>(call), 0)

// Expects `call` to return `status` and to count one violation.
#define EXPECT_REJECTED(call, status)                         \
  do {                                                        \
    const int64_t before = CounterCell(kViolations);          \
    EXPECT_EQ(call, status);                                  \
    EXPECT_EQ(CounterCell(kViolations) - before, 1) << #call; \
  } while (false)

// Expects the work that `statement` queues to end in a sticky error. That spoils a process, so this takes another.
#define EXPECT_FAULT(statement, error, message) \
  EXPECT_EXIT(                                  \
      {                                         \
        statement;                              \
        ExitWithWhetherSticky(error);           \
      },                                        \
      testing::ExitedWithCode(0), message)

namespace eddy::emulator {

class EmulatorTest : public testing::Test {
 protected:
  EmulatorTest() {
    CUcontext context;
    EXPECT_DONE(cuInit(0));
    EXPECT_DONE(cuDevicePrimaryCtxRetain(&context, 0));
    EXPECT_DONE(cuCtxSetCurrent(context));
    stream_ = NewStream();
    const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    EXPECT_DONE(cuMemPoolCreate(&pool_, &properties));
  }

  static CUstream NewStream() {
    CUstream stream;
    EXPECT_DONE(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
  }

  static CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

  template <typename T = int>
  T* Device(size_t count) {
    CUdeviceptr address;
    EXPECT_DONE(cuMemAllocFromPoolAsync(&address, count * sizeof(T), pool_, stream_));
    return reinterpret_cast<T*>(address);
  }

  template <typename T = int>
  static T* Pinned(const std::vector<T>& values) {
    void* start;
    EXPECT_DONE(cuMemHostAlloc(&start, values.size() * sizeof(T), CU_MEMHOSTALLOC_DEVICEMAP));
    std::ranges::copy(values, static_cast<T*>(start));
    return static_cast<T*>(start);
  }

  template <typename T = float>
  T* Upload(const std::vector<T>& values) {
    T* device = Device<T>(values.size());
    EXPECT_DONE(cuMemcpyHtoDAsync(Address(device), Pinned(values), values.size() * sizeof(T), stream_));
    return device;
  }

  template <typename T>
  std::vector<T> Download(const T* device, size_t count) {
    T* host = Pinned(std::vector<T>(count));
    EXPECT_DONE(cuMemcpyDtoHAsync(host, Address(device), count * sizeof(T), stream_));
    EXPECT_DONE(cuStreamSynchronize(stream_));
    return {host, host + count};
  }

  static std::string Cubin(const std::string& source, const char* architecture = "--gpu-architecture=sm_90") {
    const char* names[] = {"ptx.cuh", "twice.cuh"};
    const char* headers[] = {"#error not replaced",
                             "#pragma once\n#include \"ptx.cuh\"\n"
                             "template <typename T> __device__ T Twice(T x) { return x + x; }"};
    nvrtcProgram program;
    EXPECT_DONE(nvrtcCreateProgram(&program, source.c_str(), "test.cu", 2, headers, names));
    EXPECT_DONE(nvrtcCompileProgram(program, 1, &architecture));
    size_t size;
    EXPECT_DONE(nvrtcGetCUBINSize(program, &size));
    std::string cubin(size, '\0');
    EXPECT_DONE(nvrtcGetCUBIN(program, cubin.data()));
    EXPECT_DONE(nvrtcDestroyProgram(&program));
    return cubin;
  }

  // Loads the kernel `Test` into module_.
  CUfunction Load(const std::string& source) {
    CUfunction function;
    EXPECT_DONE(cuModuleLoadData(&module_, Cubin(source).data()));
    EXPECT_DONE(cuModuleGetFunction(&function, module_, "Test"));
    return function;
  }

  // A kernel whose parameter is `int* p`, and whose `t` is the thread's index.
  CUfunction Kernel(const std::string& body) {
    return Load(
        "#include \"twice.cuh\"\nstruct alignas(16) Four { int x[4]; };\n"
        "extern \"C\" __global__ void __launch_bounds__(256, 2) Test(int* p) {\nconst int t = threadIdx.x;\n" +
        body + "\n}");
  }

  template <typename Parameters>
  CUresult Launch(CUfunction function, unsigned blocks, unsigned threads, Parameters parameters,
                  size_t bytes = sizeof(Parameters)) {
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &parameters, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                     CU_LAUNCH_PARAM_END};
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream_, nullptr, extra);
  }

  [[noreturn]] void ExitWithWhetherSticky(CUresult error) {
    CUstream another;
    _exit(cuStreamSynchronize(stream_) == error && cuStreamCreate(&another, 0) == error ? 0 : 1);
  }

  CUstream stream_;
  CUmemoryPool pool_;
  CUmodule module_;
};

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_FIXTURE_TEST_H_
