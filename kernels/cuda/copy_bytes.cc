#include "kernels/cuda/copy_bytes.h"

#include <algorithm>

namespace eddy::kernels::cuda {

void AddCopies(const Module& module, absl::Span<const ByteCopy> copies, Batch& batch) {
  using code::CopyBytesArguments;
  constexpr int64_t kBytesPerBlock = code::kBlock * CopyBytesArguments::kBytesPerThread;
  for (size_t first = 0; first < copies.size(); first += CopyBytesArguments::kSpans) {
    const absl::Span<const ByteCopy> some = copies.subspan(first, CopyBytesArguments::kSpans);
    CopyBytesArguments arguments = {};
    std::ranges::copy(some, arguments.spans);
    const int64_t longest = std::ranges::max(some, {}, &ByteCopy::bytes).bytes;
    batch.Add(module, static_cast<uint32_t>((longest + kBytesPerBlock - 1) / kBytesPerBlock),
              Arguments(arguments).words());
  }
}

}  // namespace eddy::kernels::cuda
