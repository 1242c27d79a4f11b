#include "kernels/cuda/workshop.h"

#include "absl/log/log.h"
#include "kernels/cuda/copy_bytes.h"

namespace eddy::kernels::cuda {

absl::StatusOr<LibraryCalls::Call> LibraryCalls::Find(const Key& key, absl::FunctionRef<absl::StatusOr<Call>()> plan) {
  constexpr size_t kMostCalls = 4096;
  {
    absl::ReaderMutexLock lock(mutex_);
    if (const auto found = by_key_.find(key); found != by_key_.end()) return found->second;
  }
  const absl::StatusOr<Call> planned = plan();
  if (absl::IsInternal(planned.status())) {
    // The libraries also call parameters bad that are only beyond their kernels.
    LOG_FIRST_N(WARNING, 10) << "an op runs on a slower kernel than the library's: " << planned.status().message();
  } else if (!planned.ok() && !absl::IsUnimplemented(planned.status())) {
    return planned;
  }
  absl::MutexLock lock(mutex_);
  if (by_key_.size() >= kMostCalls) by_key_.clear();
  return by_key_.try_emplace(key, planned.value_or(nullptr)).first->second;
}

Workshop::Workshop(std::unique_ptr<Gpu> opened, const std::filesystem::path& cache_folder, int threads,
                   bool allows_tf32)
    : gpu(std::move(opened)),
      allows_tf32(allows_tf32),
      modules(*gpu, cache_folder, threads),
      copy_bytes(modules.Find(CopyBytesSource())),
      copies(modules) {}

}  // namespace eddy::kernels::cuda
