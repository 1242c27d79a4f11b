#include "kernels/cuda/pinned_ring.h"

#include <algorithm>
#include <cstring>

#include "core/ir/error.h"

namespace eddy::kernels::cuda {

Milestones::~Milestones() {
  for (const CUevent event : events_) {
    if (event != nullptr) gpu_.api.cuEventDestroy(event);
  }
}

absl::Status Milestones::Pass() {
  CUevent& event = events_[current_];
  if (event == nullptr) EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuEventRecord, event, stream_));
  is_set_[current_] = true;
  current_ = (current_ + 1) % kCount;
  return is_set_[current_] ? EDDY_CUDA(gpu_, cuEventSynchronize, events_[current_]) : absl::OkStatus();
}

absl::StatusOr<char*> PinnedRing::Memory() {
  if (memory_ == nullptr)
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuMemHostAlloc, memory_.out(), Milestones::kCount * kSegmentBytes, 0));
  return static_cast<char*>(static_cast<void*>(memory_));
}

absl::Status PinnedRing::Upload(absl::Span<const char> bytes, char* to) {
  constexpr size_t kAlignment = 256;
  EDDY_ASSIGN_OR_RETURN(char* const memory, Memory());
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kSegmentBytes);
    if (used_ + count > kSegmentBytes) {
      EDDY_RETURN_IF_ERROR(milestones_.Pass());
      used_ = 0;
    }
    char* staged = memory + milestones_.current() * kSegmentBytes + used_;
    used_ += (count + kAlignment - 1) / kAlignment * kAlignment;
    std::memcpy(staged, bytes.data(), count);
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuMemcpyHtoDAsync, DevicePointer(to), staged, count, stream_));
    bytes.remove_prefix(count);
    to += count;
  }
  return absl::OkStatus();
}

absl::Status PinnedRing::Download(const char* from, absl::Span<char> bytes) {
  EDDY_ASSIGN_OR_RETURN(char* const memory, Memory());
  // All of the ring is free by the time that the stream gets to this copy.
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), Milestones::kCount * kSegmentBytes);
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuMemcpyDtoHAsync, memory, DevicePointer(from), count, stream_));
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuStreamSynchronize, stream_));
    Forget();
    std::memcpy(bytes.data(), memory, count);
    bytes.remove_prefix(count);
    from += count;
  }
  return absl::OkStatus();
}

}  // namespace eddy::kernels::cuda
