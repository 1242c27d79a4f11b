// The driver's functions for streams, events and graphs.
#include <cuda.h>

#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/module.h"
#include "tests/cuda/emulator/stream.h"

namespace eddy::emulator {
namespace {

// A point in a stream's work.
struct Mark {
  void Wait() const {
    if (stream != nullptr) stream->RunUntil(position);
  }

  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
};

struct Event {
  Mark mark;
  bool captured = false;
};

struct Graph {
  std::shared_ptr<const std::vector<Work>> work;
};

struct Executable {
  Graph graph;
  Mark last_launch;
};

template <typename T>
CUresult Destroy(const void* handle, CUresult otherwise) {
  return Handles<T>::Destroy(handle) ? CUDA_SUCCESS : Reject(otherwise, "no such object");
}

CUresult CheckModules(const Graph& graph) {
  for (const Work& work : *graph.work) {
    if (work.module == nullptr || work.module->loaded) continue;
    return Reject(CUDA_ERROR_INVALID_HANDLE, "the graph holds ", work.module->program.name, ", which was unloaded");
  }
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  EDDY_DRIVER_CALL();
  if (flags > CU_STREAM_NON_BLOCKING) return Reject(CUDA_ERROR_INVALID_VALUE, "unknown flags");
  Handles<Stream>::Create(stream);
  return CUDA_SUCCESS;
}

// Its work must still happen, and nothing may be left that could wait for it.
CUresult cuStreamDestroy(CUstream handle) {
  EDDY_DRIVER_CALL();
  const auto stream = FindStream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  stream->RunUntil(stream->end());
  Handles<Stream>::Destroy(handle);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  EDDY_DRIVER_CALL();
  const auto stream = FindStream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (const CUresult error = ForbidCapture(*stream)) return error;
  if (const CUresult error = CheckUnsafeCall()) return error;
  Count(kStreamSyncs);
  stream->RunUntil(stream->end());
  return StickyError();
}

// Lets one item run, so that polling ends.
CUresult cuStreamQuery(CUstream handle) {
  EDDY_DRIVER_CALL();
  const auto stream = FindStream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (const CUresult error = ForbidCapture(*stream)) return error;
  if (const CUresult error = CheckUnsafeCall()) return error;
  if (stream->queue.empty()) return CUDA_SUCCESS;
  stream->RunUntil(stream->started + 1);
  return CUDA_ERROR_NOT_READY;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  EDDY_DRIVER_CALL();
  if ((flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) != 0) {
    return Reject(CUDA_ERROR_INVALID_VALUE, "unknown flags");
  }
  Handles<Event>::Create(event);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  EDDY_DRIVER_CALL();
  return Destroy<Event>(event, CUDA_ERROR_INVALID_HANDLE);
}

CUresult cuEventRecord(CUevent event_handle, CUstream stream_handle) {
  EDDY_DRIVER_CALL();
  const auto event = Handles<Event>::Find(event_handle);
  if (event == nullptr) return Reject(CUDA_ERROR_INVALID_HANDLE, "no such event");
  const auto stream = FindStream(stream_handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->capture && stream->capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  *event = {{stream, stream->end()}, stream->capture.has_value()};
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
  EDDY_DRIVER_CALL();
  const auto event = Handles<Event>::Find(handle);
  if (event == nullptr) return Reject(CUDA_ERROR_INVALID_HANDLE, "no such event");
  if (event->captured) {
    if (event->mark.stream->capture) event->mark.stream->capture->invalidated = true;
    return Reject(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capturing stream");
  }
  if (const CUresult error = CheckUnsafeCall()) return error;
  Count(kEventWaits);
  event->mark.Wait();
  return StickyError();
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  EDDY_DRIVER_CALL();
  const auto stream = FindStream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->capture) return Reject(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
  stream->capture = {mode, std::this_thread::get_id()};
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  EDDY_DRIVER_CALL();
  *graph = nullptr;
  const auto stream = FindStream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (!stream->capture) return Reject(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  Capture capture = *std::exchange(stream->capture, std::nullopt);
  if (capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture.thread != std::this_thread::get_id()) {
    return Reject(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
  }
  if (capture.invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  Handles<Graph>::Create(graph).work = std::make_shared<std::vector<Work>>(std::move(capture.work));
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph handle, unsigned long long flags) {
  EDDY_DRIVER_CALL();
  const auto graph = Handles<Graph>::Find(handle);
  if (graph == nullptr) return Reject(CUDA_ERROR_INVALID_VALUE, "no such graph");
  if (flags != 0) return Reject(CUDA_ERROR_INVALID_VALUE, "flags are not emulated");
  if (const CUresult error = CheckModules(*graph)) return error;
  Handles<Executable>::Create(executable).graph = *graph;
  Count(kGraphInstantiations);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable_handle, CUstream stream_handle) {
  EDDY_DRIVER_CALL();
  const auto executable = Handles<Executable>::Find(executable_handle);
  if (executable == nullptr) return Reject(CUDA_ERROR_INVALID_VALUE, "no such executable graph");
  const auto stream = FindStream(stream_handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (const CUresult error = ForbidCapture(*stream)) return error;
  if (const CUresult error = CheckModules(executable->graph)) return error;
  for (const Work& work : *executable->graph.work) {
    if (work.counter && work.counter != kKernelLaunches) Count(*work.counter);
  }
  // Launches of one executable run in order, whatever their streams.
  const Mark previous = std::exchange(executable->last_launch, {stream, stream->end() + 1});
  const auto run = [previous, graph = executable->graph] {
    previous.Wait();
    for (const Work& work : *graph.work) {
      if (StickyError() == CUDA_SUCCESS) work.run();
    }
  };
  return Enqueue(stream_handle, {.run = run, .counter = kGraphLaunches});
}

CUresult cuGraphDestroy(CUgraph graph) {
  EDDY_DRIVER_CALL();
  return Destroy<Graph>(graph, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  EDDY_DRIVER_CALL();
  return Destroy<Executable>(executable, CUDA_ERROR_INVALID_VALUE);
}

}  // extern "C"
}  // namespace eddy::emulator
