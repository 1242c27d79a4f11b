// What tests can see: little-endian int64s in the file $EDDY_EMULATOR_COUNTERS, which processes may share.
#ifndef EDDY_TESTS_CUDA_EMULATOR_COUNTERS_H_
#define EDDY_TESTS_CUDA_EMULATOR_COUNTERS_H_

#include <atomic>
#include <cstdint>

namespace eddy::emulator {

// In the file's order.
enum Counter {
  kStreamSyncs,
  kEventWaits,
  kKernelLaunches,  // Not those that are captured.
  kGraphLaunches,
  kGraphInstantiations,
  kCublasCalls,  // This and the next two count work as it runs, in graphs too. The others count at the call.
  kCudnnCalls,
  kAttentionCalls,  // Those of cuDNN's calls that execute a graph of operations.
  kCopiesToDevice,  // This and the next also count each launch of a graph that holds a copy.
  kCopiesToHost,
  kAllocations,
  kFrees,
  kLiveDeviceBytes,
  kNvrtcCompilations,
  kViolations,
  kFailNextLaunch,  // Written by a test: the sticky error with which the next kernel to run fails.
  kCounterCount,
};

std::atomic<int64_t>& CounterCell(Counter counter);

inline void Count(Counter counter, int64_t amount = 1) { CounterCell(counter) += amount; }

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_COUNTERS_H_
