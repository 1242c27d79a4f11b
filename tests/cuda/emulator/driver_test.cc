#include <dlfcn.h>

#include <thread>

#include "tests/cuda/emulator/fixture_test.h"

namespace eddy::emulator {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;

class DriverTest : public EmulatorTest {
 protected:
  CUresult Set(int* pinned, int byte) { return cuMemsetD8Async(Address(pinned), byte, 1, stream_); }
};

TEST_F(DriverTest, TheFourLibrariesShareOneState) {
  const auto find = [](const std::string& file, const char* name) {
    void* library = dlopen(("tests/cuda/emulator/lib/" + file).c_str(), RTLD_NOW | RTLD_LOCAL);
    return library == nullptr ? nullptr : dlsym(library, name);
  };
  void* init = find("libcuda.so.1", "cuInit");
  ASSERT_NE(init, nullptr) << dlerror();
  for (const char* file : {"libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"})
    EXPECT_EQ(find(file, "cuInit"), init);
}

TEST_F(DriverTest, WorkRunsOnlyAsFarAsItIsAwaited) {
  int* cells = Pinned({0, 0, 0});
  CUevent event;
  EXPECT_DONE(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  EXPECT_DONE(Set(cells, 1));
  EXPECT_DONE(cuEventRecord(event, stream_));
  EXPECT_DONE(Set(cells + 1, 2));
  EXPECT_DONE(cuMemsetD8Async(Address(cells + 2), 3, 1, NewStream()));
  EXPECT_THAT(std::vector(cells, cells + 3), ElementsAre(0, 0, 0));
  EXPECT_DONE(cuEventSynchronize(event));
  EXPECT_THAT(std::vector(cells, cells + 3), ElementsAre(1, 0, 0));
  EXPECT_DONE(cuStreamSynchronize(stream_));
  EXPECT_THAT(std::vector(cells, cells + 3), ElementsAre(1, 2, 0));
}

TEST_F(DriverTest, AFullQueueRunsItsOldestWork) {
  int* cells = Pinned({0, 0});
  for (int i = 0; i < 5000; ++i) EXPECT_DONE(Set(cells, 1));
  EXPECT_DONE(Set(cells + 1, 1));
  EXPECT_THAT(std::vector(cells, cells + 2), ElementsAre(1, 0));
}

TEST_F(DriverTest, ACopyReadsPinnedMemoryLate) {
  int *host = Pinned({1}), *device = Device(1);
  EXPECT_DONE(cuMemcpyHtoDAsync(Address(device), host, 4, stream_));
  *host = 2;
  EXPECT_THAT(Download(device, 1), ElementsAre(2));
  EXPECT_FAULT((cuMemcpyHtoDAsync(Address(device), host, 4, stream_), cuMemFreeHost(host)), CUDA_ERROR_ILLEGAL_ADDRESS,
               "a copy's source");
}

TEST_F(DriverTest, BadCopiesAndFreesAreRejected) {
  const CUdeviceptr device = Address(Device(1));
  int pageable;
  EXPECT_REJECTED(cuMemcpyDtoHAsync(&pageable, device, 4, stream_), CUDA_ERROR_INVALID_VALUE);
  EXPECT_REJECTED(cuMemcpyHtoDAsync(device, Pinned({0, 0}), 8, stream_), CUDA_ERROR_INVALID_VALUE);
  EXPECT_REJECTED(cuMemsetD8Async(device, 0, 4, nullptr), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_DONE(cuMemFreeAsync(device, stream_));
  EXPECT_REJECTED(cuMemFreeAsync(device, stream_), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(DriverTest, TheHostCannotTouchDeviceMemory) {
  float* device = Device<float>(1);
  EXPECT_THAT(Download(device, 1), ElementsAre(IsNan()));
  EXPECT_DEATH(*static_cast<volatile float*>(device) = 1, "emulator: host code touched device memory");
}

TEST_F(DriverTest, MemoryRunsOutAndComesBack) {
  size_t free, total;
  EXPECT_DONE(cuMemGetInfo(&free, &total));
  CUdeviceptr all, more;
  EXPECT_DONE(cuMemAllocFromPoolAsync(&all, free, pool_, stream_));
  EXPECT_EQ(cuMemAllocFromPoolAsync(&more, 1, pool_, stream_), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_DONE(cuMemFreeAsync(all, stream_));
  EXPECT_EQ(Address(Device(1)) % 256, 0);
}

TEST_F(DriverTest, EachThreadNeedsItsContext) {
  std::thread([&] { EXPECT_REJECTED(cuStreamSynchronize(stream_), CUDA_ERROR_INVALID_CONTEXT); }).join();
}

TEST_F(DriverTest, AGraphReplaysWhatWasCaptured) {
  int* cell = Upload<int>({0});
  const CUfunction add = Kernel("*p += 1;");
  CUgraph graph;
  CUgraphExec executable;
  const int64_t launches = CounterCell(kKernelLaunches);
  EXPECT_DONE(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_DONE(Launch(add, 1, 1, cell));
  EXPECT_DONE(cuStreamEndCapture(stream_, &graph));
  EXPECT_DONE(cuGraphInstantiate(&executable, graph, 0));
  EXPECT_DONE(cuGraphDestroy(graph));
  EXPECT_THAT(Download(cell, 1), ElementsAre(0));
  EXPECT_DONE(cuGraphLaunch(executable, NewStream()));
  EXPECT_DONE(cuGraphLaunch(executable, stream_));
  EXPECT_THAT(Download(cell, 1), ElementsAre(2));
  EXPECT_EQ(CounterCell(kKernelLaunches), launches);
  EXPECT_FAULT((cuMemFreeAsync(Address(cell), stream_), cuGraphLaunch(executable, stream_)), CUDA_ERROR_ILLEGAL_ADDRESS,
               "after its free");
  EXPECT_DONE(cuModuleUnload(module_));
  EXPECT_REJECTED(cuGraphLaunch(executable, stream_), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(DriverTest, WaitingOrAllocatingInvalidatesACapture) {
  CUdeviceptr device;
  void* host;
  int* cell = Pinned({0});
  const std::function<CUresult()> mistakes[] = {
      [&] { return cuStreamSynchronize(stream_); },
      [&] { return cuStreamQuery(stream_); },
      [&] { return cuStreamSynchronize(NewStream()); },
      [&] { return cuMemAllocFromPoolAsync(&device, 1, pool_, stream_); },
      [&] { return cuMemHostAlloc(&host, 1, 0); },
  };
  for (const auto& mistake : mistakes) {
    CUgraph graph;
    EXPECT_DONE(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    EXPECT_REJECTED(mistake(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_EQ(Set(cell, 1), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(cuStreamEndCapture(stream_, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_DONE(cuStreamSynchronize(stream_));
  }
}

}  // namespace
}  // namespace eddy::emulator
