// Queues of work that runs as late as CUDA allows, and their capture.
#ifndef EDDY_TESTS_CUDA_EMULATOR_STREAM_H_
#define EDDY_TESTS_CUDA_EMULATOR_STREAM_H_

#include <cuda.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "tests/cuda/emulator/counters.h"

namespace eddy::emulator {

struct Module;

struct Work {
  std::function<void()> run;             // Has access to device memory, and reports with Fault.
  std::shared_ptr<const Module> module;  // That of a kernel.
  std::optional<Counter> counter;        // Counts each time that this is queued, by itself or in a graph.
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  bool invalidated = false;
  std::vector<Work> work;
};

struct Stream {
  // Runs work until `position` items have run in all.
  void RunUntil(uint64_t position);
  uint64_t end() const { return started + queue.size(); }

  std::deque<Work> queue;
  uint64_t started = 0;
  std::optional<Capture> capture;
};

// Null, after a rejection, unless `handle` came from cuStreamCreate. The default streams are not emulated.
std::shared_ptr<Stream> FindStream(CUstream handle);

// Queues the work, or records it if the stream is capturing.
CUresult Enqueue(CUstream handle, Work work);

// Each fails, and invalidates the captures that are in the way. The second is for what cuda.h calls potentially
// unsafe: calls that allocate or wait, which a capture's mode may forbid on any stream.
CUresult ForbidCapture(Stream& stream);
CUresult CheckUnsafeCall();

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_STREAM_H_
