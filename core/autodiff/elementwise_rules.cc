// Gradients of the elementwise ops. Ties and kinks follow PyTorch.
#include <numbers>

#include "core/autodiff/rule.h"

namespace eddy::autodiff {
namespace {

using ir::Value;
using enum ir::OpKind;

// Null for an op that is not one of these.
Value* UnaryTerm(Rule& r) {
  ir::Builder& b = r.b;
  Value* const g = r.g;
  const auto x = [&] { return r.In(0); };
  const auto call = [&](ir::OpKind kind, Value* v) { return b.Apply(kind, {v}); };
  const auto square = [&](Value* v) { return b.Multiply(v, v); };
  const auto one_plus = [&](Value* v) { return b.Add(r.Number(1), v); };
  const auto one_minus = [&](Value* v) { return b.Subtract(r.Number(1), v); };
  switch (r.op.kind) {
    case kNegative:
      return b.Negative(g);
    case kAbs:
      return b.Multiply(g, call(kSign, x()));
    case kSqrt:
      // In a loop, the slow division then need not wait for the gradient from the trip after.
      return b.Multiply(g, b.Divide(r.Number(0.5), r.Out()));
    case kExp:
      return b.Multiply(g, r.Out());
    case kExpm1:
      return b.Multiply(g, one_plus(r.Out()));
    case kLog:
      return b.Divide(g, x());
    case kLog1p:
      return b.Divide(g, one_plus(x()));
    case kSin:
      return b.Multiply(g, call(kCos, x()));
    case kCos:
      return b.Multiply(g, b.Negative(call(kSin, x())));
    case kTan:
      return b.Multiply(g, one_plus(square(r.Out())));
    case kAsin:
      return b.Divide(g, call(kSqrt, one_minus(square(x()))));
    case kAcos:
      return b.Negative(b.Divide(g, call(kSqrt, one_minus(square(x())))));
    case kAtan:
      return b.Divide(g, one_plus(square(x())));
    case kSinh:
      return b.Multiply(g, call(kCosh, x()));
    case kCosh:
      return b.Multiply(g, call(kSinh, x()));
    case kTanh:
      return b.Multiply(g, one_minus(square(r.Out())));
    case kAsinh:
      return b.Divide(g, call(kSqrt, one_plus(square(x()))));
    case kAcosh:
      return b.Divide(g, call(kSqrt, b.Subtract(square(x()), r.Number(1))));
    case kAtanh:
      return b.Divide(g, one_minus(square(x())));
    case kErf:
      return b.Multiply(g, b.Multiply(call(kExp, b.Negative(square(x()))), r.Number(2 * std::numbers::inv_sqrtpi)));
    case kSigmoid:
      return b.Multiply(g, b.Multiply(one_minus(r.Out()), r.Out()));
    case kRelu:
      return b.Select(b.Apply(kLessEqual, {r.Out(), r.Number(0)}), r.Number(0), g);
    case kCast:
      return b.Cast(g, r.type(0).dtype);
    default:
      return nullptr;
  }
}

// Where the formula would give 0 times infinity, its inputs are replaced rather than its result, so that the next
// derivative is finite there too.
Value* PowerTerm(Rule& r, int operand) {
  ir::Builder& b = r.b;
  Value* base = r.In(0);
  Value* exponent = r.In(1);
  const auto at_zero_with = [&](ir::OpKind comparison) {
    return b.Apply(kBitwiseAnd, {b.Apply(kEqual, {base, r.Number(0)}), b.Apply(comparison, {exponent, r.Number(0)})});
  };
  if (operand == 1) {
    return b.Multiply(r.g,
                      b.Multiply(r.Out(), b.Apply(kLog, {b.Select(at_zero_with(kGreaterEqual), r.Number(1), base)})));
  }
  const ir::Literal* constant = ir::ScalarConstant(exponent);
  Value* lowered = constant != nullptr && constant->FloatAt(0) != 0
                       ? r.Number(constant->FloatAt(0) - 1)
                       : b.Select(at_zero_with(kEqual), r.Number(0), b.Subtract(exponent, r.Number(1)));
  return b.Multiply(r.g, b.Multiply(exponent, b.Apply(kPow, {base, lowered})));
}

Value* ExtremumTerm(Rule& r, int operand) {
  ir::Builder& b = r.b;
  Value* own = r.In(operand);
  Value* other = r.In(1 - operand);
  Value* shared = b.Select(b.Apply(kEqual, {own, other}), b.Multiply(r.g, r.Number(0.5)), r.g);
  return b.Select(b.Apply(r.op.kind == kMaximum ? kLess : kGreater, {own, other}), r.Number(0), shared);
}

Value* Term(Rule& r, int operand) {
  ir::Builder& b = r.b;
  Value* const g = r.g;
  const bool first = operand == 0;
  switch (r.op.kind) {
    case kAdd:
      return g;
    case kSubtract:
      return first ? g : b.Negative(g);
    case kMultiply:
      return b.Multiply(g, r.In(1 - operand));
    case kDivide:
      return first ? b.Divide(g, r.In(1)) : b.Negative(b.Multiply(g, b.Divide(r.Out(), r.In(1))));
    case kRemainder:
      return first ? g : b.Negative(b.Multiply(g, b.Apply(kFloorDivide, {r.In(0), r.In(1)})));
    case kPow:
      return PowerTerm(r, operand);
    case kMaximum:
    case kMinimum:
      return ExtremumTerm(r, operand);
    case kAtan2: {
      Value* squared = b.Add(b.Multiply(r.In(0), r.In(0)), b.Multiply(r.In(1), r.In(1)));
      Value* divisor = b.Select(b.Apply(kEqual, {squared, r.Number(0)}), r.Number(1), squared);
      return b.Multiply(g, b.Divide(first ? r.In(1) : b.Negative(r.In(0)), divisor));
    }
    case kSelect:
      return operand == 1 ? b.Select(r.In(0), g, r.Number(0)) : b.Select(r.In(0), r.Number(0), g);
    default:
      return UnaryTerm(r);
  }
}

}  // namespace

bool ApplyElementwiseRule(Rule& r) {
  if (r.op.info().rule != ir::TypeRule::kElementwise) return false;
  if (r.op.kind == kMultiply && r.op.operands[0] == r.op.operands[1]) {
    r.Give(0, [&] { return r.b.Multiply(r.g, r.b.Add(r.In(0), r.In(0))); });
    return true;
  }
  bool known = true;
  for (int operand = 0; operand < std::ssize(r.op.operands); ++operand) {
    r.Give(operand, [&]() -> Value* {
      Value* term = Term(r, operand);
      known = known && term != nullptr;
      // A scalar is the only operand that lowering leaves to broadcast.
      return term != nullptr && r.type(operand).rank() < term->type.rank() ? r.b.Apply(kSum, {term}) : term;
    });
  }
  return known;
}

}  // namespace eddy::autodiff
