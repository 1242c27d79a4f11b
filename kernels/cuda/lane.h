// A CUDA stream with all that belongs to it. There is one for each arena, and it serves run after run.
#ifndef EDDY_KERNELS_CUDA_LANE_H_
#define EDDY_KERNELS_CUDA_LANE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "kernels/cuda/batch.h"
#include "kernels/cuda/code/arguments.cuh"
#include "kernels/cuda/graphs.h"
#include "kernels/cuda/pinned_ring.h"
#include "kernels/memory.h"

namespace eddy::kernels::cuda {

// Its blocks are allocated and freed in the order of its stream, so it may use one again at once. Between Begin and
// End it is its borrower's alone, apart from Free.
class Lane final : public MemorySource {
 public:
  // Pinned memory that kernels write to.
  struct Mailbox {
    static constexpr int64_t kBytes = 256;
    alignas(16) char bytes[kBytes];
    code::u64 has_failed;
  };

  // What an open lane has. It is closed while the server is idle.
  struct Equipment {
    Equipment(const Gpu& gpu, CUstream stream, Modules& modules, const Module& copy_bytes);
    ~Equipment();

    Handles handles;
    PinnedRing ring;
    Graphs graphs;
    Milestones progress;
    Mailbox* mailbox = nullptr;
    // The GPU's addresses.
    Mailbox* mapped_mailbox = nullptr;
    code::ErrorWords* errors = nullptr;
  };

  Lane(const Gpu& gpu, Modules& modules, const Module& copy_bytes)
      : gpu_(gpu), modules_(modules), copy_bytes_(copy_bytes), stream_(gpu.api.cuStreamDestroy) {}
  ~Lane() override { Trim(); }

  void* Allocate(int64_t bytes) override;
  void Free(void* address, int64_t bytes) override;
  bool Clear(void* address, int64_t bytes, bool is_new) override;
  void Trim() override;

  void Begin();
  // All its work must be done.
  void End();

  // Makes the GPU the calling thread's, and opens the lane if need be.
  absl::StatusOr<Equipment*> Enter();

  Batch& batch() { return batch_; }
  // Submits the batch and empties it.
  absl::Status Submit(Tier tier);
  absl::Status Synchronize(Tier tier);
  absl::Status ClearErrors();

 private:
  absl::Status Open();
  void FreeWhatWaits();

  const Gpu& gpu_;
  Modules& modules_;
  const Module& copy_bytes_;
  Owned<CUstream> stream_;
  std::unique_ptr<Equipment> equipment_;
  Batch batch_;
  // From a batch that Allocate submitted.
  absl::Status unreported_;

  absl::Mutex mutex_;
  bool is_lent_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether the pool may hold what this lane has freed.
  bool has_freed_ ABSL_GUARDED_BY(mutex_) = false;
  // Freed while the batch might still name them.
  std::vector<void*> waiting_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> some_wait_ = false;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_LANE_H_
