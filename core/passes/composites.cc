#include "core/passes/composites.h"

#include <algorithm>
#include <numeric>

namespace eddy::passes {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Ints;
using ir::Op;
using ir::OpKind;
using ir::Value;
using ir::Values;

Value* DropAxes(Builder& b, Value* x, const Ints& axes) {
  Values sizes;
  for (int axis = 0; axis < x->type.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) sizes.push_back(b.Size(x, axis));
  }
  return b.Reshape(x, sizes);
}

Value* Mean(Builder& b, const Op& op) {
  Value* x = Widened(b, op.operands[0]);
  Values sizes;
  for (int64_t axis : op.List(Attr::kAxes)) sizes.push_back(b.Size(x, static_cast<int>(axis)));
  Value* count = b.Cast(b.Product(sizes), x->type.dtype);
  return b.Divide(b.Reduce(OpKind::kSum, x, op.List(Attr::kAxes), op.Bool(Attr::kKeepDims)), count);
}

// What to subtract before taking exponentials. It cancels out, so it needs no gradient.
Value* Peak(Builder& b, Value* x, const Ints& axes) {
  return b.Apply(OpKind::kStopGradient, {b.Reduce(OpKind::kMax, x, axes, true)});
}

Value* LogOfSum(Builder& b, Value* shifted, const Ints& axes) {
  return b.Apply(OpKind::kLog, {b.Reduce(OpKind::kSum, b.Apply(OpKind::kExp, {shifted}), axes, true)});
}

Value* LogSumExp(Builder& b, const Op& op) {
  Value* x = Widened(b, op.operands[0]);
  const Ints& axes = op.List(Attr::kAxes);
  Value* peak = Peak(b, x, axes);
  Value* shift = b.Select(b.Apply(OpKind::kIsFinite, {peak}), peak, b.Scalar(x, 0));
  Value* result = b.Add(LogOfSum(b, b.Subtract(x, shift), axes), shift);
  return op.Bool(Attr::kKeepDims) ? result : DropAxes(b, result, axes);
}

Value* Softmax(Builder& b, const Op& op) {
  Value* x = Widened(b, op.operands[0]);
  const Ints axes = {op.axis()};
  Value* shifted = b.Subtract(x, Peak(b, x, axes));
  if (op.kind == OpKind::kLogSoftmax) return b.Subtract(shifted, LogOfSum(b, shifted, axes));
  Value* exponentials = b.Apply(OpKind::kExp, {shifted});
  // Dividing the sums rather than every element also halves the passes that the gradient takes.
  return b.Multiply(exponentials, b.Divide(b.Scalar(x, 1), b.Reduce(OpKind::kSum, exponentials, axes, true)));
}

Value* Pad(Builder& b, const Op& op) {
  Value* x = op.operands[0];
  Values sizes, starts;
  Ints axes;
  for (int axis = 0; axis < x->type.rank(); ++axis) {
    const int64_t low = op.List(Attr::kPadLow)[axis], added = low + op.List(Attr::kPadHigh)[axis];
    const ir::Dim size = x->type.shape[axis];
    sizes.push_back(ir::IsStatic(size) ? b.Int(size + added)
                    : added == 0       ? b.Size(x, axis)
                                       : b.Add(b.Size(x, axis), b.Int(added)));
    starts.push_back(b.Int(low));
    axes.push_back(axis);
  }
  return b.Sized(OpKind::kSliceUpdate, {b.Broadcast(op.operands[1], sizes), x}, starts, {{Attr::kAxes, axes}});
}

// A gather with an index for every axis: `indices` for its own, and each other axis's positions.
Value* TakeAlongAxis(Builder& b, Value* x, Value* indices, int along) {
  Values operands = {x};
  for (int axis = 0; axis < x->type.rank(); ++axis) {
    Values sizes(x->type.rank(), b.Int(1));
    sizes[axis] = b.Size(x, axis);
    operands.push_back(axis == along ? indices : b.Reshape(b.Iota(sizes[axis]), sizes));
  }
  return b.Apply(OpKind::kGather, operands, {{Attr::kAxis, int64_t{0}}});
}

Values Sorted(Builder& b, const Op& op) {
  Value* x = op.operands[0];
  Value* count = op.kind == OpKind::kTopK ? op.operands[1] : b.Size(x, op.axis());
  Value* order = b.Apply(OpKind::kTopKIndices, {x, count}, op.attributes);
  if (op.kind == OpKind::kArgSort) return {order};
  Value* values = TakeAlongAxis(b, x, order, op.axis());
  return op.kind == OpKind::kSort ? Values{values} : Values{values, order};
}

}  // namespace

Values ExpandComposite(Builder& b, const Op& op) {
  const ir::DType dtype = op.result()->type.dtype;
  switch (op.kind) {
    case OpKind::kMean:
      return {b.Cast(Mean(b, op), dtype)};
    case OpKind::kLogSumExp:
      return {b.Cast(LogSumExp(b, op), dtype)};
    case OpKind::kSoftmax:
    case OpKind::kLogSoftmax:
      return {b.Cast(Softmax(b, op), dtype)};
    case OpKind::kPad:
      return {Pad(b, op)};
    case OpKind::kTakeAlongAxis:
      return {TakeAlongAxis(b, op.operands[0], op.operands[1], op.axis())};
    case OpKind::kArgSort:
    case OpKind::kSort:
    case OpKind::kTopK:
      return Sorted(b, op);
    case OpKind::kAttention:
    case OpKind::kAttentionGrad:
      return ExpandAttention(b, op);
    default: {
      Value* drawn = ExpandRandom(b, op);
      return {drawn != nullptr ? drawn : ExpandSegments(b, op)};
    }
  }
}

Value* ExpandMatMul(Builder& b, const Op& op) {
  Value* left = op.operands[0];
  Value* right = op.operands[1];
  const int left_rank = left->type.rank(), right_rank = right->type.rank();
  if (right_rank == 1) {
    Value* product = b.Apply(OpKind::kMatMul, {left, b.Reshape(right, {b.Size(right, 0), b.Int(1)})});
    return DropAxes(b, product, {product->type.rank() - 1});
  }
  if (left_rank == 1) {
    Value* product = b.Apply(OpKind::kMatMul, {b.Reshape(left, {b.Int(1), b.Size(left, 0)}), right});
    return DropAxes(b, product, {product->type.rank() - 2});
  }
  if (left_rank == 2 || right_rank > 2) return nullptr;
  // One tall product, so that the matrix's gradient is one product too, rather than a batch that is then summed.
  Values sizes = b.Sizes(left);
  Value* inner = sizes.back();
  sizes.pop_back();
  Value* product = b.Apply(OpKind::kMatMul, {b.Reshape(left, {b.Product(sizes), inner}), right});
  sizes.push_back(b.Size(right, 1));
  return b.Reshape(product, sizes);
}

}  // namespace eddy::passes
