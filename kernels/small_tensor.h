// Small tensors. A compiled loop keeps them in registers, and an array packs them, so they have no layout that lasts.
// No bit of any result may depend on the layout of one, or on whether it is immediate.
#ifndef EDDY_KERNELS_SMALL_TENSOR_H_
#define EDDY_KERNELS_SMALL_TENSOR_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/ir/program.h"

namespace eddy::kernels {

inline constexpr int64_t kMostSmallElements = 64;

// Not for rank 0, no elements, or a size that is not static.
inline bool IsSmall(absl::Span<const ir::Dim> shape) {
  int64_t count = 1;
  for (ir::Dim size : shape) {
    if (size < 1 || size > kMostSmallElements || (count *= size) > kMostSmallElements) return false;
  }
  return !shape.empty();
}

// Where each element of a small view lies, in row-major order.
using Positions = absl::InlinedVector<int64_t, kMostSmallElements>;
Positions PositionsOf(absl::Span<const ir::Dim> shape, absl::Span<const int64_t> strides, int64_t offset = 0);

// For sum, prod, max, min or sum_to: the op that combines two elements, and a bit for each axis that is reduced.
ir::OpKind CombineOf(ir::OpKind reduction);
uint64_t ReducedAxes(const ir::Op& op, absl::Span<const ir::Dim> from, absl::Span<const ir::Dim> to);

// A small tensor is reduced as a matrix with a column for each result, and these are its elements. While there are
// n > 1 rows, the last n / 2 are combined into the first n / 2.
Positions RowsToReduce(absl::Span<const ir::Dim> shape, absl::Span<const int64_t> strides, uint64_t reduced_axes);

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_SMALL_TENSOR_H_
