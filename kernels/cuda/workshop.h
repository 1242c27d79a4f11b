// What all the runs on one GPU share.
#ifndef EDDY_KERNELS_CUDA_WORKSHOP_H_
#define EDDY_KERNELS_CUDA_WORKSHOP_H_

#include <filesystem>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "kernels/cuda/batch.h"
#include "kernels/cuda/copies.h"
#include "kernels/cuda/modules.h"

namespace eddy::kernels::cuda {

// The calls that the libraries have planned. Thread-safe.
class LibraryCalls {
 public:
  enum Kind { kProduct, kConvolution, kPooling, kAttention };
  // A Kind, and then all that the plan depends on.
  using Key = absl::InlinedVector<int64_t, 32>;
  using Call = std::shared_ptr<const LibraryCall>;

  // Null, which is remembered too, if the library refuses: `plan` then says UNIMPLEMENTED or INTERNAL.
  absl::StatusOr<Call> Find(const Key& key, absl::FunctionRef<absl::StatusOr<Call>()> plan);

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<Key, Call> by_key_ ABSL_GUARDED_BY(mutex_);
};

// Thread-safe.
struct Workshop {
  Workshop(std::unique_ptr<Gpu> opened, const std::filesystem::path& cache_folder, int threads, bool allows_tf32);

  const std::unique_ptr<const Gpu> gpu;
  // Whether products and convolutions of f32 may round their factors to 11 bits, for the tensor cores.
  const bool allows_tf32;
  Modules modules;
  const std::shared_ptr<const Module> copy_bytes;
  const Copies copies;
  LibraryCalls library_calls;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_WORKSHOP_H_
