#include "kernels/cpu/waiting_products.h"

#include <algorithm>
#include <utility>

#include "core/ir/error.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/multiply.h"

namespace eddy::kernels::cpu {
namespace {

// A smaller sum stays in the first-level cache anyway, and a narrower one may be thin.
constexpr int64_t kLeastSumBytes = int64_t{16} << 10;
constexpr int64_t kLeastSize = 16;
constexpr int64_t kMostTerms = 256;
// Keeps the rows from all falling into the same sets of the cache.
constexpr int64_t kPadding = 16;

}  // namespace

bool WaitingProducts::Open(CpuStream& stream, const Product& product, const Tensor& sum) {
  const int64_t m = product.m, n = product.n, terms = std::min(kMostTerms, 2 * m * n / (m + kPadding + n));
  if (sum.bytes() < kLeastSumBytes || std::min(m, n) < kLeastSize || terms < 2 * product.k) return false;
  Entry entry = {.sum = sum,
                 .left = {.dtype = sum.dtype, .shape = {terms, m + kPadding}},
                 .right = {.dtype = sum.dtype, .shape = {terms, n}}};
  if (!stream.AllocateIfPlenty(entry.left) || !stream.AllocateIfPlenty(entry.right)) {
    stream.Discard(entry.left);
    return false;
  }
  entries_.emplace(sum.buffer.address(), std::move(entry));
  return true;
}

absl::Status WaitingProducts::Add(CpuStream& stream, const Product& product, const Tensor& sum) {
  Entry& entry = entries_.at(sum.buffer.address());
  const int64_t width = ir::ByteWidth(sum.dtype), room = entry.left.shape[0], pitch = entry.left.shape[1];
  if (product.k != entry.terms_each || entry.terms + product.k > room) EDDY_RETURN_IF_ERROR(Settle(stream, entry));
  if (product.k > room) {
    Product alone = product;
    alone.accumulate = true;
    return MultiplyInTiles(stream, sum.dtype, alone, LoopNest());
  }
  CopyBlock(width, product.k, product.m, product.a, {product.a_strides.column, product.a_strides.row},
            Data(entry.left) + entry.terms * pitch * width, {pitch, 1});
  CopyBlock(width, product.k, product.n, product.b, product.b_strides,
            Data(entry.right) + entry.terms * product.n * width, {product.n, 1});
  entry.terms += entry.terms_each = product.k;
  return absl::OkStatus();
}

absl::Status WaitingProducts::Settle(CpuStream& stream, const Tensor& sum) {
  return Settle(stream, entries_.at(sum.buffer.address()));
}

absl::Status WaitingProducts::Settle(CpuStream& stream, Entry& entry) {
  if (entry.terms == 0) return absl::OkStatus();
  const int64_t n = entry.sum.shape[1];
  const Product product = {.m = entry.sum.shape[0],
                           .n = n,
                           .k = std::exchange(entry.terms, 0),
                           .a = Data(entry.left),
                           .a_strides = {1, entry.left.shape[1]},
                           .b = Data(entry.right),
                           .b_strides = {n, 1},
                           .c = Data(entry.sum),
                           .c_row_stride = n,
                           .accumulate = true,
                           .terms_each = entry.terms_each};
  return MultiplyInTiles(stream, entry.sum.dtype, product, LoopNest());
}

absl::Status WaitingProducts::Close(CpuStream& stream) {
  for (auto& [_, entry] : std::exchange(entries_, {})) EDDY_RETURN_IF_ERROR(Settle(stream, entry));
  return absl::OkStatus();
}

}  // namespace eddy::kernels::cpu
