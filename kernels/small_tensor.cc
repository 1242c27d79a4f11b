#include "kernels/small_tensor.h"

namespace eddy::kernels {

Positions PositionsOf(absl::Span<const ir::Dim> shape, absl::Span<const int64_t> strides, int64_t offset) {
  Positions positions(ir::ElementCount(shape));
  int64_t* const at = positions.data();
  at[0] = offset;
  int64_t done = 1;
  for (size_t axis = shape.size(); axis-- > 0; done *= shape[axis]) {
    for (int64_t i = done; i < done * shape[axis]; ++i) at[i] = at[i - done] + strides[axis];
  }
  return positions;
}

ir::OpKind CombineOf(ir::OpKind reduction) {
  using enum ir::OpKind;
  return reduction == kProd ? kMultiply : reduction == kMax ? kMaximum : reduction == kMin ? kMinimum : kAdd;
}

uint64_t ReducedAxes(const ir::Op& op, absl::Span<const ir::Dim> from, absl::Span<const ir::Dim> to) {
  uint64_t axes = 0;
  if (op.kind != ir::OpKind::kSumTo) {
    for (int64_t axis : op.List(ir::Attr::kAxes)) axes |= uint64_t{1} << axis;
    return axes;
  }
  const size_t leading = from.size() - to.size();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (axis < leading || to[axis - leading] == 1) axes |= uint64_t{1} << axis;
  }
  return axes;
}

Positions RowsToReduce(absl::Span<const ir::Dim> shape, absl::Span<const int64_t> strides, uint64_t reduced_axes) {
  ir::Ints sizes, steps;
  for (const uint64_t axes : {reduced_axes, ~reduced_axes}) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if ((axes >> axis & 1) == 0) continue;
      sizes.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  return PositionsOf(sizes, steps);
}

}  // namespace eddy::kernels
