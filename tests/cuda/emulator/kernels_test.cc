#include <set>

#include "tests/cuda/emulator/fixture_test.h"

namespace eddy::emulator {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

using KernelTest = EmulatorTest;

TEST_F(KernelTest, BarriersAndShufflesSumEachBlock) {
  int* sums = Device(3);
  const CUfunction kernel = Kernel(R"(
      __shared__ alignas(16) double partial[8];
      double x = t + blockIdx.x;
      #pragma unroll
      for (int d = 16; d > 0; d /= 2) x += __shfl_xor_sync(0xffffffff, x, d);
      if (t % 32 != 0) return;
      partial[t / 32] = x;
      __syncthreads();
      if (t != 0) return;
      for (int i = 1; i < blockDim.x / 32; ++i) x += partial[i];
      p[blockIdx.x] = x;)");
  EXPECT_DONE(Launch(kernel, 3, 256, sums));
  EXPECT_THAT(Download(sums, 3), ElementsAre(255 * 128, 257 * 128, 259 * 128));
}

TEST_F(KernelTest, ShufflesKeepTheirOwnValueAtTheEdges) {
  int* out = Device(4 * 32);
  const CUfunction kernel = Kernel(R"(
      p[t] = __shfl_up_sync(~0u, t, 2);
      p[32 + t] = __shfl_down_sync(~0u, 1ull * t, 3);
      p[64 + t] = __shfl_sync(~0u, 1.0f * t, 37);
      p[96 + t] = __shfl_sync(~0u, t, 1, 8);)");
  EXPECT_DONE(Launch(kernel, 1, 32, out));
  const std::vector<int> got = Download(out, 4 * 32);
  for (int t = 0; t < 32; ++t) {
    EXPECT_THAT((std::vector{got[t], got[32 + t], got[64 + t], got[96 + t]}),
                ElementsAre(t < 2 ? t : t - 2, t > 28 ? t : t + 3, 5, t / 8 * 8 + 1));
  }
}

TEST_F(KernelTest, BuiltInsComputeAsDocumented) {
  int* out = Upload<int>({9, 0, 0, 0, 0, 0, 0, 0});
  const CUfunction kernel = Kernel(R"(
      atomicMin(reinterpret_cast<unsigned long long*>(p), t + 3);
      p[2] = FloatToHalf(1 + 3 * 0x1p-11f);
      p[3] = FloatToBFloat(1 + 0x1p-8f);
      p[4] = HalfToFloat(0x8001) * 0x1p24f;
      p[5] = __float_as_uint(__double2float_rz(2 - 0x1p-40));
      p[6] = Twice(sqrt(16.0f) + pow(2.0, 3.0)) + sizeof(exp(1.0f));
      const float one = 1;
      memcpy(p + 7, &one, 4);)");
  EXPECT_DONE(Launch(kernel, 1, 4, out));
  EXPECT_THAT(Download(out, 8), ElementsAre(3, 0, 0x3C02, 0x3F80, -1, 0x3FFFFFFF, 28, 0x3F800000));
}

TEST_F(KernelTest, ParametersAreLaidOutByAlignment) {
  struct {
    char c;
    alignas(16) int pair[2];
    alignas(16) int* out;
    short s;
  } parameters = {1, {20, 300}, Pinned({0}), 4000};
  const CUfunction kernel = Load(R"(
      struct alignas(16) Pair { int x[2]; };
      extern "C" __global__ void Test(char c, const __grid_constant__ Pair pair, int* out, short s) {
        *out = c + pair.x[threadIdx.x] + pair.x[1] + s;
      })");
  EXPECT_DONE(Launch(kernel, 1, 1, parameters, 42));
  EXPECT_DONE(cuStreamSynchronize(stream_));
  EXPECT_EQ(*parameters.out, 4321);
  EXPECT_FAULT(Launch(kernel, 1, 1, parameters), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "takes 42 bytes.*got 48");
}

TEST_F(KernelTest, KernelsOfOneNameAreKeptApart) {
  int* out = Device(3);
  for (int i = 0; i < 3; ++i) {
    const std::string value = std::to_string(i + 5);
    const std::string constant = i == 1 ? "#define kValue " + value : "constexpr int kValue = " + value + ";";
    EXPECT_DONE(Launch(Load(constant + "\nextern \"C\" __global__ void Test(int* p) { *p = kValue; }"), 1, 1, out + i));
  }
  const CUfunction broken = Kernel("undeclared();");
  EXPECT_THAT(Download(out, 3), ElementsAre(5, 6, 7));
  EXPECT_FAULT(Launch(broken, 1, 1, out), CUDA_ERROR_INVALID_IMAGE, "does not compile.*undeclared");
}

TEST_F(KernelTest, RacesGiveDifferentResults) {
  int* last = Device(2);
  const CUfunction kernel = Kernel("p[0] = t; p[1] = blockIdx.x;");
  std::set<int> threads, blocks;
  for (int i = 0; i < 8; ++i) {
    EXPECT_DONE(Launch(kernel, 10, 64, last));
    threads.insert(Download(last, 2)[0]);
    blocks.insert(Download(last, 2)[1]);
  }
  EXPECT_GT(threads.size(), 2);
  EXPECT_GT(blocks.size(), 2);
}

TEST_F(KernelTest, EachBlockStartsWithPoisonedSharedMemory) {
  int* out = Device(4);
  EXPECT_DONE(Launch(Kernel("__shared__ float x; p[blockIdx.x] = x != x; x = 1;"), 4, 1, out));
  EXPECT_THAT(Download(out, 4), Each(1));
}

TEST_F(KernelTest, AccessesOutsideLiveMemoryAreIllegal) {
  constexpr CUresult kIllegal = CUDA_ERROR_ILLEGAL_ADDRESS;
  const CUfunction store = Kernel("p[t] = 1;");
  const CUfunction load = Kernel("Four f = *reinterpret_cast<Four*>(p);");
  const CUfunction shared = Kernel("__shared__ int s[4]; s[t] = 1;");
  const CUfunction atomic = Kernel("atomicCAS(reinterpret_cast<unsigned long long*>(p), 0, 1);");
  int* three = Device(3);
  EXPECT_DONE(Launch(store, 1, 3, three));
  EXPECT_DONE(cuStreamSynchronize(stream_));
  int pageable;
  EXPECT_FAULT(Launch(store, 1, 4, three), kIllegal, "thread 3: a store of 4 bytes.*offset 12.*out of bounds");
  EXPECT_FAULT(Launch(store, 1, 1, three - 1), kIllegal, "a store");
  EXPECT_FAULT(Launch(load, 1, 1, three), kIllegal, "a load of 16 bytes.*out of bounds");
  EXPECT_FAULT(Launch(atomic, 1, 1, three + 2), kIllegal, "out of bounds");
  EXPECT_FAULT(Launch(shared, 1, 5, three), kIllegal, "out of bounds of shared memory");
  EXPECT_FAULT(Launch(store, 1, 1, &pageable), kIllegal, "neither device nor pinned");
  EXPECT_FAULT(Launch(store, 1, 1, nullptr), kIllegal, "at 0x0");
  EXPECT_FAULT(Launch(store, 1, 2, Pinned({0})), kIllegal, "past the end of pinned");
  EXPECT_FAULT((cuMemFreeAsync(Address(three), stream_), Launch(store, 1, 1, three)), kIllegal, "after its free");
  int* unordered = Device(1);
  stream_ = NewStream();
  EXPECT_FAULT(Launch(store, 1, 1, unordered), kIllegal, "before its stream has allocated it");
}

TEST_F(KernelTest, AccessesMustBeAlignedForTheirType) {
  std::vector<CUfunction> kernels;
  for (const char* body : {
           "*reinterpret_cast<long*>(p) = 1;",
           "Four f = *reinterpret_cast<Four*>(p);",
           "Four f; f = reinterpret_cast<const Four*>(p)[t];",
           "reinterpret_cast<Four*>(p)[t] = Four{};",
           "Four f{}; *reinterpret_cast<Four*>(p) = f;",
           "[](const int* q) { return *reinterpret_cast<const Four*>(q); }(p);",
           "atomicMin(reinterpret_cast<unsigned long long*>(p), 0);",
       }) {
    kernels.push_back(Kernel(body));
  }
  int* p = Device(8);
  for (const CUfunction kernel : kernels) {
    EXPECT_DONE(Launch(kernel, 1, 1, p + 4));
    EXPECT_DONE(cuStreamSynchronize(stream_));
    EXPECT_FAULT(Launch(kernel, 1, 1, p + 1), CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
  }
  EXPECT_FAULT(Launch(kernels[1], 1, 1, p + 2), CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
}

TEST_F(KernelTest, UndefinedBehaviourFailsTheLaunch) {
  const auto run = [&](const char* body) { Launch(Kernel(body), 1, 64, nullptr); };
  constexpr CUresult kFailed = CUDA_ERROR_LAUNCH_FAILED;
  EXPECT_FAULT(run("if (t < 32) __syncthreads();\nelse __syncthreads();"), kFailed, "different barriers");
  EXPECT_FAULT(run("if (t != 40) __shfl_sync(~0u, t, 0);"), kFailed, "only 31 threads of warp 1");
  EXPECT_FAULT(run("if (t < 9) __syncwarp(); __syncthreads();"), kFailed, "only 9 threads of warp 0");
  EXPECT_FAULT(run("int x = 1 / t;"), kFailed, "divided by zero");
  EXPECT_FAULT(run("[]() -> int {}();"), kFailed, "without returning");
}

TEST_F(KernelTest, LaunchesAndModulesAreChecked) {
  const CUfunction kernel = Kernel("");
  EXPECT_REJECTED(Launch(kernel, 0, 1, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_REJECTED(Launch(kernel, 1, 1025, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_FAULT(Launch(kernel, 1, 257, nullptr), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "past its bound of 256");
  EXPECT_FAULT((Launch(kernel, 1, 1, nullptr), cuModuleUnload(module_)), CUDA_ERROR_ILLEGAL_INSTRUCTION, "unloaded");
  EXPECT_FAULT((Launch(kernel, 1, 1, nullptr), CounterCell(kFailNextLaunch) = 702), CUDA_ERROR_LAUNCH_TIMEOUT, "");
  CUfunction function;
  EXPECT_REJECTED(cuModuleGetFunction(&function, module_, "Other"), CUDA_ERROR_NOT_FOUND);
  EXPECT_DONE(cuModuleUnload(module_));
  EXPECT_REJECTED(Launch(kernel, 1, 1, nullptr), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_REJECTED(cuModuleLoadData(&module_, "garbage"), CUDA_ERROR_INVALID_IMAGE);
  EXPECT_REJECTED(cuModuleLoadData(&module_, Cubin("", "--gpu-architecture=sm_80").data()),
                  CUDA_ERROR_NO_BINARY_FOR_GPU);
}

}  // namespace
}  // namespace eddy::emulator
