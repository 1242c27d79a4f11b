// Random numbers, all made of `philox`. Draws use the counters from 0 up, and new keys the negative ones. Programs rely
// on the numbers that a key gives, so these definitions are fixed.
#include <cmath>
#include <limits>
#include <numbers>

#include "core/passes/composites.h"

namespace eddy::passes {
namespace {

using ir::Builder;
using ir::DType;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

int Precision(DType dtype) {
  return dtype == DType::kF64 ? 53 : dtype == DType::kF32 ? 24 : dtype == DType::kF16 ? 11 : 8;
}

// Each element's position in row-major order.
Value* Counters(Builder& b, const Values& sizes) {
  if (sizes.empty()) return b.Int(0);
  // This refuses sizes whose product would overflow.
  Value* flat = b.Reshape(b.Zeros(DType::kBool, sizes), {b.Int(-1)});
  return b.Reshape(b.Iota(b.Size(flat, 0)), sizes);
}

Value* Uniform(Builder& b, Value* key, Value* counters, DType dtype) {
  const int precision = Precision(dtype);
  Value* bits = b.Apply(kBitwiseAnd, {b.Apply(kPhilox, {key, counters}), b.Int((int64_t{1} << precision) - 1)});
  Value* whole = b.Cast(bits, dtype);
  return b.Multiply(whole, b.Scalar(whole, std::ldexp(1, -precision)));
}

Value* Normal(Builder& b, Value* key, const Values& sizes, DType dtype) {
  const DType wide = dtype == DType::kF64 ? dtype : DType::kF32;
  Value* even = b.Multiply(Counters(b, sizes), b.Int(2));
  Value* first = Uniform(b, key, even, wide);
  Value* second = Uniform(b, key, b.Add(even, b.Int(1)), wide);
  Value* logarithm = b.Apply(kLog, {b.Subtract(b.Scalar(first, 1), first)});
  Value* radius = b.Apply(kSqrt, {b.Multiply(logarithm, b.Scalar(first, -2))});
  return b.Cast(b.Multiply(radius, b.Apply(kCos, {b.Multiply(second, b.Scalar(first, 2 * std::numbers::pi))})), dtype);
}

Value* Integers(Builder& b, Value* key, Value* low, Value* high, const Values& sizes) {
  Value* span = b.Subtract(high, low);
  b.Check(b.Apply(kBitwiseAnd, {b.Apply(kLess, {low, high}), b.Apply(kGreater, {span, b.Int(0)})}),
          "high must be above low, by less than 2^63");
  Value* bits =
      b.Apply(kBitwiseAnd, {b.Apply(kPhilox, {key, Counters(b, sizes)}), b.Int(std::numeric_limits<int64_t>::max())});
  return b.Add(low, b.Apply(kRemainder, {bits, span}));
}

// The Gumbel-max trick. The noise is kept finite, so that a logit of minus infinity never wins.
Value* Categorical(Builder& b, const Op& op) {
  Value* logits = Widened(b, op.operands[0]);
  const DType dtype = logits->type.dtype;
  Value* drawn = Uniform(b, op.operands[1], Counters(b, b.Sizes(logits)), dtype);
  drawn = b.Apply(kMaximum, {drawn, b.Scalar(drawn, std::ldexp(1, -Precision(dtype) - 1))});
  return b.Apply(kArgMax, {b.Subtract(logits, b.Apply(kLog, {b.Negative(b.Apply(kLog, {drawn}))}))}, op.attributes);
}

Value* Dropout(Builder& b, const Op& op) {
  Value* x = Widened(b, op.operands[0]);
  Value* rate = Widened(b, op.operands[1]);
  Value* zero = b.Scalar(x, 0);
  Value* one = b.Scalar(x, 1);
  b.Check(b.Apply(kBitwiseAnd, {b.Apply(kGreaterEqual, {rate, zero}), b.Apply(kLessEqual, {rate, one})}),
          "the rate must be from 0 to 1");
  Value* drawn = b.Cast(Uniform(b, op.operands[2], Counters(b, b.Sizes(x)), DType::kF32), x->type.dtype);
  // At a rate of 1 nothing is kept, and a division by 0 would still reach the gradient.
  Value* share = b.Select(b.Apply(kLess, {rate, one}), b.Subtract(one, rate), one);
  return b.Cast(b.Select(b.Apply(kLess, {drawn, rate}), zero, b.Divide(x, share)), op.result()->type.dtype);
}

}  // namespace

Value* ExpandRandom(Builder& b, const Op& op) {
  const Values& in = op.operands;
  const Values sizes = ir::Concatenated({op.SizeOperands()});
  switch (op.kind) {
    case kRandomSplit:
      return b.Apply(kPhilox, {in[0], b.Subtract(b.Int(-2), b.Iota(in[1]))});
    case kRandomFoldIn:
      return b.Apply(kPhilox, {b.Apply(kPhilox, {in[0], b.Int(-1)}), in[1]});
    case kRandomUniform:
      return Uniform(b, in[0], Counters(b, sizes), op.dtype());
    case kRandomNormal:
      return Normal(b, in[0], sizes, op.dtype());
    case kRandomIntegers:
      return Integers(b, in[0], in[1], in[2], sizes);
    case kRandomCategorical:
      return Categorical(b, op);
    case kDropout:
      return Dropout(b, op);
    default:
      return nullptr;
  }
}

}  // namespace eddy::passes
