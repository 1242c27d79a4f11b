// Gradients of reductions and scans.
#include <algorithm>
#include <limits>

#include "core/autodiff/rule.h"

namespace eddy::autodiff {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

// Puts the reduced axes back, with size 1.
Value* KeepDims(Rule& r, Value* reduced) {
  if (r.op.Bool(Attr::kKeepDims) || reduced->type.rank() == 0) return reduced;
  Values sizes;
  for (int axis = 0; axis < r.type(0).rank(); ++axis) {
    sizes.push_back(std::ranges::count(r.op.List(Attr::kAxes), axis) > 0 ? r.b.Int(1) : r.Size(0, axis));
  }
  return r.b.Reshape(reduced, sizes);
}

Value* Scan(Builder& b, ir::OpKind kind, Value* x, int64_t axis, bool exclusive, bool reverse) {
  return b.Apply(kind, {x}, {{Attr::kAxis, axis}, {Attr::kExclusive, exclusive}, {Attr::kReverse, reverse}});
}

Value* ExtremumTerm(Rule& r) {
  Builder& b = r.b;
  Value* chosen = b.Apply(kEqual, {r.In(0), KeepDims(r, r.Out())});
  Value* ties = b.Reduce(kSum, b.Cast(chosen, ir::DType::kI64), r.op.List(Attr::kAxes), true);
  return b.Multiply(b.Divide(KeepDims(r, r.g), b.Cast(ties, r.g->type.dtype)), b.Cast(chosen, r.g->type.dtype));
}

void ScatterMaxRule(Rule& r) {
  Builder& b = r.b;
  const Values indices = r.InFrom(2);
  const auto picked = [&](Value* whole) { return b.Sized(kGather, {whole}, indices, r.op.attributes); };
  Value* won = b.Apply(kEqual, {r.In(1), picked(r.Out())});
  Value* winners = b.Sized(kScatterAdd, {b.Zeros(ir::DType::kI64, r.Sizes(0)), b.Cast(won, ir::DType::kI64)}, indices,
                           r.op.attributes);
  // Minus infinity is where a maximum starts from, so it yields to updates that are no greater.
  Value* competes =
      b.Apply(kBitwiseOr, {b.Apply(kNotEqual, {r.In(0), r.Number(-std::numeric_limits<double>::infinity())}),
                           b.Apply(kEqual, {winners, b.Int(0)})});
  Value* stayed = b.Apply(kBitwiseAnd, {b.Apply(kEqual, {r.In(0), r.Out()}), competes});
  Value* ties = b.Add(winners, b.Cast(stayed, ir::DType::kI64));
  Value* share = b.Divide(r.g, b.Cast(ties, r.g->type.dtype));
  r.Give(0, [&] { return b.Multiply(share, b.Cast(stayed, r.g->type.dtype)); });
  r.Give(1, [&] { return b.Multiply(picked(share), b.Cast(won, r.g->type.dtype)); });
}

// The product of all the others, one axis at a time and without dividing, so that it is right at zeros.
Value* ProductTerm(Rule& r) {
  Builder& b = r.b;
  Value* term = KeepDims(r, r.g);
  Value* x = r.In(0);
  for (int64_t axis : r.op.List(Attr::kAxes)) {
    Value* others =
        b.Multiply(Scan(b, kCumulativeProd, x, axis, true, false), Scan(b, kCumulativeProd, x, axis, true, true));
    term = b.Multiply(term, others);
    x = b.Reduce(kProd, x, {axis}, true);
  }
  return term;
}

// An element's gradient is the product of those before it, times a sum over those after it that obeys a linear
// recurrence. That needs a loop, because the closed form divides by the element.
Value* RunningProductTerm(Rule& r) {
  Builder& b = r.b;
  const int axis = r.op.axis();
  const bool exclusive = r.op.Bool(Attr::kExclusive), reverse = r.op.Bool(Attr::kReverse);
  const ir::Attributes along = {{Attr::kAxis, int64_t{axis}}};
  Value* x = r.In(0);
  Values sizes = r.Sizes(0);
  Value* length = sizes[axis];
  Value* all_sums = b.Zeros(x->type.dtype, sizes);
  sizes.erase(sizes.begin() + axis);
  const auto step = [&](Builder& in, Value* i, const Values& state) -> Values {
    Value* own = in.Apply(kGather, {r.g, i}, along);
    Value* factor = in.Apply(kGather, {x, i}, along);
    Value* sum = exclusive ? state[1] : in.Add(own, state[1]);
    Value* carry = in.Multiply(factor, sum);
    return {in.Apply(kScatter, {state[0], sum, i}, along), exclusive ? in.Add(own, carry) : carry};
  };
  all_sums = b.CountedLoop(length, !reverse, {all_sums, b.Zeros(x->type.dtype, sizes)}, step)[0];
  return b.Multiply(Scan(b, kCumulativeProd, x, axis, true, reverse), all_sums);
}

}  // namespace

bool ApplyReductionRule(Rule& r) {
  switch (r.op.kind) {
    case kSum:
      r.Give(0, [&] { return r.b.Broadcast(KeepDims(r, r.g), r.Sizes(0)); });
      return true;
    case kSumTo:
      r.Give(0, [&] { return r.b.Broadcast(r.g, r.Sizes(0)); });
      return true;
    case kMax:
    case kMin:
      r.Give(0, [&] { return ExtremumTerm(r); });
      return true;
    case kScatterMax:
      ScatterMaxRule(r);
      return true;
    case kProd:
      r.Give(0, [&] { return ProductTerm(r); });
      return true;
    case kCumulativeSum:
      r.Give(0, [&] {
        return Scan(r.b, kCumulativeSum, r.g, r.op.axis(), r.op.Bool(Attr::kExclusive), !r.op.Bool(Attr::kReverse));
      });
      return true;
    case kCumulativeProd:
      r.Give(0, [&] { return RunningProductTerm(r); });
      return true;
    default:
      return false;
  }
}

}  // namespace eddy::autodiff
