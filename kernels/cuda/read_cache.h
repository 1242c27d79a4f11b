// Spares a loop a wait for each scalar that it picks from an input, such as the children of a tree's node.
#ifndef EDDY_KERNELS_CUDA_READ_CACHE_H_
#define EDDY_KERNELS_CUDA_READ_CACHE_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/memory.h"

namespace eddy::kernels::cuda {

// Copies of pages of a few buffers. It holds a reference to each, so that none can be written in place.
class ReadCache {
 public:
  // Whether it has taken on the buffer. That may cost a later write one copy, so it takes on only a few, and none that
  // the run has just made.
  bool Admit(const Buffer& buffer);

  // One element of such a buffer, at the byte `start`. `download` fetches a page from its address.
  absl::Status Read(const Buffer& buffer, int64_t start, absl::Span<char> element,
                    absl::FunctionRef<absl::Status(const char*, absl::Span<char>)> download);

  void Clear() {
    buffers_.clear();
    pages_.clear();
  }

 private:
  static constexpr size_t kMostBuffers = 8, kMostPages = 256;
  static constexpr int64_t kPageBytes = 16 << 10;

  absl::InlinedVector<Buffer, kMostBuffers> buffers_;
  absl::flat_hash_map<const char*, std::string> pages_;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_READ_CACHE_H_
