// Gradients of movement, products, convolution, pooling and attention.
#include "core/autodiff/rule.h"

namespace eddy::autodiff {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

// An op with the attributes of the one that is being differentiated.
Value* Like(Rule& r, ir::OpKind kind, Values operands, const Values& more = {}) {
  return r.b.Sized(kind, std::move(operands), more, r.op.attributes);
}

Value* Untransposed(Rule& r) {
  const ir::Ints& permutation = r.op.List(Attr::kPermutation);
  ir::Ints inverse(permutation.size());
  for (int axis = 0; axis < std::ssize(permutation); ++axis) inverse[permutation[axis]] = axis;
  return r.b.Apply(kTranspose, {r.g}, {{Attr::kPermutation, inverse}});
}

void ConcatRule(Rule& r) {
  const int axis = r.op.axis();
  Value* start = r.b.Int(0);
  for (int operand = 0; operand < std::ssize(r.op.operands); ++operand) {
    Value* size = r.Size(operand, axis);
    r.Give(operand, [&] { return r.b.Apply(kSlice, {r.g, start, size}, {{Attr::kAxes, ir::Ints{axis}}}); });
    start = r.b.Add(start, size);
  }
}

Value* SlicedGradient(Rule& r) {
  Values window = r.InFrom(2);
  for (int64_t axis : r.op.List(Attr::kAxes)) window.push_back(r.Size(1, static_cast<int>(axis)));
  return Like(r, kSlice, {r.g}, window);
}

// Whether each update of a scatter is the last for its position, in a shape that broadcasts against the updates.
// Sorting keeps the cost to that of the indices, however large the target is.
Value* SurvivingUpdates(Rule& r) {
  Builder& b = r.b;
  const int count = static_cast<int>(r.op.operands.size()) - 2;
  Value* positions = b.Int(0);
  for (int i = 0; i < count; ++i) {
    Value* size = r.Size(0, r.op.axis() + i);
    positions = b.Add(b.Multiply(positions, size), b.Apply(kRemainder, {r.In(2 + i), size}));
  }
  Values sizes = r.Sizes(2);
  Value* length = b.Product(sizes);
  const ir::Attributes first_axis = {{Attr::kAxis, int64_t{0}}};
  positions = b.Reshape(positions, {length});
  Value* order = b.Apply(kArgSort, {positions}, first_axis);
  Value* sorted = b.Apply(kGather, {positions, order}, first_axis);
  Value* ended = b.Apply(kConcat, {sorted, b.Broadcast(b.Int(-1), {b.Int(1)})}, first_axis);
  Value* next = b.Apply(kSlice, {ended, b.Int(1), length}, {{Attr::kAxes, ir::Ints{0}}});
  Value* last =
      b.Apply(kScatter, {b.Zeros(ir::DType::kBool, {length}), b.Apply(kNotEqual, {sorted, next}), order}, first_axis);
  sizes.resize(sizes.size() + r.type(0).rank() - r.op.axis() - count, b.Int(1));
  return b.Reshape(last, sizes);
}

Value* GatheredGradient(Rule& r) {
  Value* gathered = Like(r, kGather, {r.g}, r.InFrom(2));
  const bool may_repeat = r.op.kind == kScatter && r.type(2).rank() > 0;
  return may_repeat ? r.b.Select(SurvivingUpdates(r), gathered, r.Number(0)) : gathered;
}

// The update's gradient is read first, so that the target's can then be cleared in place.
void UpdateRule(Rule& r) {
  const ir::OpKind kind = r.op.kind;
  r.Give(1, [&] { return kind == kSliceUpdate || kind == kSliceAdd ? SlicedGradient(r) : GatheredGradient(r); });
  r.Give(0, [&] {
    if (kind == kSliceAdd || kind == kScatterAdd) return r.g;
    return Like(r, kind, {r.g, r.b.Zeros(r.g->type.dtype, r.Sizes(1))}, r.InFrom(2));
  });
}

// Only an attention that a device has claimed gets here.
void AttentionRule(Rule& r) {
  const ir::Op* gradients =
      r.b.Create(kAttentionGrad, {r.In(0), r.In(1), r.In(2), r.Out(), r.g, r.Out(1)}, r.op.attributes);
  for (int operand = 0; operand < 3; ++operand) r.Give(operand, [&] { return gradients->results[operand]; });
}

bool ApplyMovementRule(Rule& r) {
  switch (r.op.kind) {
    case kReshape:
      r.Give(0, [&] { return r.b.Reshape(r.g, r.Sizes(0)); });
      return true;
    case kTranspose:
      r.Give(0, [&] { return Untransposed(r); });
      return true;
    case kBroadcast:
      r.Give(0, [&] { return r.b.Sized(kSumTo, {r.g}, r.Sizes(0)); });
      return true;
    case kConcat:
      ConcatRule(r);
      return true;
    case kSlice: {
      const int end = 1 + static_cast<int>(r.op.List(Attr::kAxes).size());
      r.Update(0, [&](Value* sum) { return Like(r, kSliceAdd, {sum, r.g}, r.InFrom(1, end)); });
      return true;
    }
    case kGather:
      r.Update(0, [&](Value* sum) { return Like(r, kScatterAdd, {sum, r.g}, r.InFrom(1)); });
      return true;
    case kSliceUpdate:
    case kSliceAdd:
    case kScatter:
    case kScatterAdd:
      UpdateRule(r);
      return true;
    default:
      return false;
  }
}

}  // namespace

bool ApplyLinearRule(Rule& r) {
  Value* const g = r.g;
  const auto space = [&](int operand) { return r.Sizes(operand, 2); };
  switch (r.op.kind) {
    case kMatMul:
      r.Give(0, [&] { return r.b.Apply(kMatMul, {g, r.b.MatrixTranspose(r.In(1))}); });
      r.Give(1, [&] { return r.b.Apply(kMatMul, {r.b.MatrixTranspose(r.In(0)), g}); });
      return true;
    case kConv:
      r.Give(0, [&] { return Like(r, kConvInputGrad, {g, r.In(1)}, space(0)); });
      r.Give(1, [&] { return Like(r, kConvWeightGrad, {r.In(0), g}, space(1)); });
      return true;
    case kConvInputGrad:
      r.Give(0, [&] { return Like(r, kConv, {g, r.In(1)}); });
      r.Give(1, [&] { return Like(r, kConvWeightGrad, {g, r.In(0)}, space(1)); });
      return true;
    case kConvWeightGrad:
      r.Give(0, [&] { return Like(r, kConvInputGrad, {r.In(1), g}, space(0)); });
      r.Give(1, [&] { return Like(r, kConv, {r.In(0), g}); });
      return true;
    case kMaxPool:
      r.Give(0, [&] { return Like(r, kMaxPoolScatter, {r.In(0), g}); });
      return true;
    case kMaxPoolScatter:
      r.Give(1, [&] { return Like(r, kMaxPoolGather, {r.In(0), g}); });
      return true;
    case kMaxPoolGather:
      r.Give(1, [&] { return Like(r, kMaxPoolScatter, {r.In(0), g}); });
      return true;
    case kAvgPool:
      r.Give(0, [&] { return Like(r, kAvgPoolGrad, {g}, space(0)); });
      return true;
    case kAvgPoolGrad:
      r.Give(0, [&] { return Like(r, kAvgPool, {g}); });
      return true;
    case kAttention:
      AttentionRule(r);
      return true;
    default:
      return ApplyMovementRule(r);
  }
}

}  // namespace eddy::autodiff
