#include "kernels/cpu/products_ahead.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/ir/error.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/multiply.h"

namespace eddy::kernels::cpu {
namespace {

// With more rows than this to a trip, reading the weights is no longer what takes the time.
constexpr int64_t kMostRowsEach = 16;
constexpr int64_t kMostRows = 96;
constexpr int64_t kLeastWeights = 4096;
constexpr int64_t kLeastColumns = 16;

bool GainsFromBlocks(const Product& product) {
  return product.m <= kMostRowsEach && product.n >= kLeastColumns && product.n * product.k >= kLeastWeights &&
         product.k <= kTermsPerStep && !IsLargeEnoughForOneDnn(product);
}

// With the axis of the positions first.
Tensor SomeRows(Tensor whole, int axis, int64_t first, int64_t count) {
  whole.offset += first * whole.strides[axis];
  whole.shape[axis] = count;
  std::swap(whole.shape[0], whole.shape[axis]);
  std::swap(whole.strides[0], whole.strides[axis]);
  return whole;
}

}  // namespace

absl::StatusOr<bool> ProductsAhead::Multiply(CpuStream& stream, const void* user, const Row& row,
                                             const Product& product) {
  if (!GainsFromBlocks(product)) return false;
  Block& block = blocks_[user];
  const int64_t size = row.whole.shape[row.axis], index = row.index < 0 ? row.index + size : row.index;
  const int64_t step = index - std::exchange(block.last, index);
  if (step != std::exchange(block.step, step)) block.streak = 0;
  if (std::abs(step) == 1) ++block.streak;
  if (index < block.first || index >= block.first + block.count) {
    const int64_t most = std::min({kMostRows, product.k, product.n}) / product.m;
    const int64_t count = std::min({block.streak, most, step > 0 ? size - index : index + 1});
    if (count < 2) return false;
    block.count = 0;
    block.first = step > 0 ? index : index - count + 1;
    stream.Discard(block.products);
    block.products = {.dtype = row.whole.dtype, .shape = {count * product.m, product.n}};
    const Tensor rows = SomeRows(row.whole, row.axis, block.first, count);
    Tensor stacked = {.dtype = rows.dtype, .shape = rows.shape};
    if (!stream.AllocateIfPlenty(block.products) || !stream.AllocateIfPlenty(stacked)) return false;
    EDDY_RETURN_IF_ERROR(stream.Copy(rows, stacked));
    Product all = product;
    all.m *= count;
    all.a = Data(stacked);
    all.a_strides = {product.k, 1};
    all.c = Data(block.products);
    all.thin = IsThin(product) && product.a_strides.column == 1;
    EDDY_RETURN_IF_ERROR(MultiplyInTiles(stream, rows.dtype, all, LoopNest()));
    stream.Discard(stacked);
    block.count = count;
  }
  const int64_t bytes = block.products.bytes() / block.count;
  std::memcpy(product.c, Data(block.products) + (index - block.first) * bytes, bytes);
  return true;
}

}  // namespace eddy::kernels::cpu
