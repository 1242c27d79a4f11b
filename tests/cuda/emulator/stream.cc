#include "tests/cuda/emulator/stream.h"

#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/memory.h"

namespace eddy::emulator {
namespace {

constexpr size_t kQueueLimit = 4096;

}  // namespace

void Stream::RunUntil(uint64_t position) {
  if (started >= position) return;
  const DeviceAccess access;
  while (started < position) {
    const Work work = std::move(queue.front());
    queue.pop_front();
    ++started;
    if (StickyError() == CUDA_SUCCESS) work.run();
  }
}

std::shared_ptr<Stream> FindStream(CUstream handle) {
  std::shared_ptr<Stream> stream = Handles<Stream>::Find(handle);
  if (stream == nullptr) ReportViolation("the stream is a default one, or was destroyed");
  return stream;
}

CUresult Enqueue(CUstream handle, Work work) {
  const auto stream = FindStream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->capture) {
    if (stream->capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    stream->capture->work.push_back(std::move(work));
    return CUDA_SUCCESS;
  }
  if (work.counter) Count(*work.counter);
  stream->queue.push_back(std::move(work));
  if (stream->queue.size() > kQueueLimit) stream->RunUntil(stream->started + kQueueLimit / 16);
  return CUDA_SUCCESS;
}

CUresult ForbidCapture(Stream& stream) {
  if (!stream.capture) return CUDA_SUCCESS;
  stream.capture->invalidated = true;
  return Reject(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
}

CUresult CheckUnsafeCall() {
  bool forbidden = false;
  for (const auto& [handle, stream] : Handles<Stream>::All()) {
    std::optional<Capture>& capture = stream->capture;
    if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL || capture->thread == std::this_thread::get_id()) {
      forbidden = capture->invalidated = true;
    }
  }
  if (!forbidden) return CUDA_SUCCESS;
  return Reject(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the mode of a capture that is under way forbids this call");
}

}  // namespace eddy::emulator
