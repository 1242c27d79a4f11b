// Transfers through pinned memory, which the GPU can reach while the host goes on.
#ifndef EDDY_KERNELS_CUDA_PINNED_RING_H_
#define EDDY_KERNELS_CUDA_PINNED_RING_H_

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/cuda/gpu.h"

namespace eddy::kernels::cuda {

// Events in a stream, of which the host can be only so many ahead.
class Milestones {
 public:
  static constexpr int kCount = 4;

  Milestones(const Gpu& gpu, CUstream stream) : gpu_(gpu), stream_(stream) {}
  ~Milestones();

  // Which of them the next Pass sets.
  int current() const { return current_; }
  // Sets one, and waits for the oldest.
  absl::Status Pass();
  // The stream has been synchronised.
  void Forget() { is_set_ = {}; }

 private:
  const Gpu& gpu_;
  const CUstream stream_;
  std::array<CUevent, kCount> events_ = {};
  std::array<bool, kCount> is_set_ = {};
  int current_ = 0;
};

// For one stream, which must be idle when this is destroyed.
class PinnedRing {
 public:
  PinnedRing(const Gpu& gpu, CUstream stream)
      : gpu_(gpu), stream_(stream), memory_(gpu.api.cuMemFreeHost), milestones_(gpu, stream) {}

  // It is done with `bytes` on return, but may not have begun to copy them.
  absl::Status Upload(absl::Span<const char> bytes, char* to);
  // Synchronises the stream.
  absl::Status Download(const char* from, absl::Span<char> bytes);
  // The stream has been synchronised.
  void Forget() {
    milestones_.Forget();
    used_ = 0;
  }

 private:
  static constexpr size_t kSegmentBytes = 256 << 10;

  absl::StatusOr<char*> Memory();

  const Gpu& gpu_;
  const CUstream stream_;
  // A segment for each milestone, which is passed when the segment is full.
  Owned<void*> memory_;
  Milestones milestones_;
  size_t used_ = 0;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_PINNED_RING_H_
