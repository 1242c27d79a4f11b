#include <cmath>
#include <cstring>

#include "kernels/cpu/rows.h"
#include "kernels/cpu/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector_rows.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eddy::kernels::cpu::HWY_NAMESPACE {
namespace {

// Reads a row input whose elements are as many as the lanes of D.
template <typename D>
class Reader {
 public:
  explicit Reader(const RowInput& input)
      : data_(static_cast<const hn::TFromD<D>*>(input.data)), repeats_(input.repeats) {
    hn::TFromD<D> first;
    std::memcpy(&first, data_, sizeof(first));
    first_ = hn::Set(D(), first);
  }

  HWY_INLINE hn::Vec<D> Whole(int64_t i) const { return repeats_ ? first_ : hn::LoadU(D(), data_ + i); }
  HWY_INLINE hn::Vec<D> Part(int64_t i, size_t lanes) const {
    return repeats_ ? first_ : hn::LoadNOr(first_, D(), data_ + i, lanes);
  }

 private:
  const hn::TFromD<D>* const data_;
  const bool repeats_;
  hn::Vec<D> first_;
};

// The end of a row takes the same arithmetic as the rest, so a result does not depend on where a tile ends.
template <typename Function, typename... Readers>
HWY_INLINE bool Apply(void* output, int64_t count, Function function, const Readers... readers) {
  using D = hn::DFromV<decltype(function(readers.Whole(0)...))>;
  constexpr int64_t kLanes = hn::MaxLanes(D());
  auto* y = static_cast<hn::TFromD<D>*>(output);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(function(readers.Whole(i)...), D(), y + i);
  if (i < count) hn::StoreN(function(readers.Part(i, count - i)...), D(), y + i, count - i);
  return true;
}

template <typename T, typename Function>
bool UnaryRow(const RowInput* inputs, void* output, int64_t count) {
  return Apply(output, count, Function(), Reader<hn::ScalableTag<T>>(inputs[0]));
}

template <typename T, typename Function>
bool BinaryRow(const RowInput* inputs, void* output, int64_t count) {
  using Input = Reader<hn::ScalableTag<T>>;
  return Apply(output, count, Function(), Input(inputs[0]), Input(inputs[1]));
}

template <typename T, typename Function>
RowFunction Unary(Function) {
  return UnaryRow<T, Function>;
}

template <typename T, typename Function>
RowFunction Binary(Function) {
  return BinaryRow<T, Function>;
}

template <typename T>
HWY_INLINE auto ToBools(hn::Mask<hn::ScalableTag<T>> mask) {
  const hn::RebindToUnsigned<hn::ScalableTag<T>> du;
  return hn::TruncateTo(hn::Rebind<uint8_t, decltype(du)>(),
                        hn::IfThenElseZero(hn::RebindMask(du, mask), hn::Set(du, 1)));
}

template <typename Bits>
bool SelectRow(const RowInput* inputs, void* output, int64_t count) {
  using D = hn::ScalableTag<Bits>;
  const auto select = [](auto condition, auto a, auto b) HWY_ATTR {
    if constexpr (sizeof(Bits) == 1) {
      return hn::IfThenElse(hn::Eq(condition, hn::Zero(D())), b, a);
    } else {
      return hn::IfThenElse(hn::Eq(hn::PromoteTo(D(), condition), hn::Zero(D())), b, a);
    }
  };
  return Apply(output, count, select, Reader<hn::Rebind<uint8_t, D>>(inputs[0]), Reader<D>(inputs[1]),
               Reader<D>(inputs[2]));
}

template <typename Bits>
RowFunction BitsRow(ir::OpKind kind) {
  return kind == ir::OpKind::kSelect ? SelectRow<Bits> : Unary<Bits>([](auto x) HWY_ATTR { return x; });
}

// Squares, and the first powers in their gradients, are far commoner than all others.
template <typename T>
bool PowerRow(const RowInput* inputs, void* output, int64_t count) {
  const T exponent = *static_cast<const T*>(inputs[1].data);
  const Reader<hn::ScalableTag<T>> base(inputs[0]);
  if (inputs[1].repeats && exponent == 1) return Apply(output, count, [](auto x) HWY_ATTR { return x; }, base);
  if (inputs[1].repeats && exponent == 2) {
    return Apply(output, count, [](auto x) HWY_ATTR { return hn::Mul(x, x); }, base);
  }
  return ScalarRow(ir::OpKind::kPow, sizeof(T) == 4 ? ir::DType::kF32 : ir::DType::kF64)(inputs, output, count);
}

template <typename T>
RowFunction FloatRow(ir::OpKind kind) {
  using enum ir::OpKind;
  using V = hn::Vec<hn::ScalableTag<T>>;
  if constexpr (kIsSingle<V>) {
    if (kind == kErf) return Unary<T>([](V x) HWY_ATTR { return ErrorFunction(x); });
  }
  // clang-format off
  switch (kind) {
    case kNegative: return Unary<T>([](V x) HWY_ATTR { return hn::Neg(x); });
    case kAbs: return Unary<T>([](V x) HWY_ATTR { return hn::Abs(x); });
    case kSign: return Unary<T>([](V x) HWY_ATTR {
      const V unit = hn::IfThenZeroElse(hn::Eq(x, Splat<V>(0)), hn::CopySign(Splat<V>(1), x));
      return hn::IfThenElse(hn::IsNaN(x), x, unit);
    });
    case kFloor: return Unary<T>([](V x) HWY_ATTR { return hn::CopySign(hn::Floor(x), x); });
    case kCeil: return Unary<T>([](V x) HWY_ATTR { return hn::CopySign(hn::Ceil(x), x); });
    case kRound: return Unary<T>([](V x) HWY_ATTR { return hn::CopySign(hn::Round(x), x); });
    case kTrunc: return Unary<T>([](V x) HWY_ATTR { return hn::CopySign(hn::Trunc(x), x); });
    case kSqrt: return Unary<T>([](V x) HWY_ATTR { return hn::Sqrt(x); });
    case kExp: return Unary<T>([](V x) HWY_ATTR { return Exponential(x); });
    case kLog: return Unary<T>([](V x) HWY_ATTR { return Logarithm(x); });
    case kExpm1: return Unary<T>([](V x) HWY_ATTR { return ExponentialLessOne(x); });
    case kLog1p: return Unary<T>([](V x) HWY_ATTR { return LogarithmOfOnePlus(x); });
    case kSin: return Unary<T>([](V x) HWY_ATTR { return Sine(x); });
    case kCos: return Unary<T>([](V x) HWY_ATTR { return Cosine(x); });
    case kTanh: return Unary<T>([](V x) HWY_ATTR { return HyperbolicTangent(x); });
    case kSigmoid: return Unary<T>([](V x) HWY_ATTR { return Sigmoid(x); });
    case kRelu: return Unary<T>([](V x) HWY_ATTR { return hn::IfThenZeroElse(hn::Le(x, Splat<V>(0)), x); });
    case kIsNan: return Unary<T>([](V x) HWY_ATTR { return ToBools<T>(hn::IsNaN(x)); });
    case kIsFinite: return Unary<T>([](V x) HWY_ATTR { return ToBools<T>(hn::IsFinite(x)); });
    case kAdd: return Binary<T>([](V a, V b) HWY_ATTR { return hn::Add(a, b); });
    case kSubtract: return Binary<T>([](V a, V b) HWY_ATTR { return hn::Sub(a, b); });
    case kMultiply: return Binary<T>([](V a, V b) HWY_ATTR { return hn::Mul(a, b); });
    case kDivide: return Binary<T>([](V a, V b) HWY_ATTR { return hn::Div(a, b); });
    case kPow: return PowerRow<T>;
    case kMaximum: return Binary<T>([](V a, V b) HWY_ATTR { return Greater(a, b); });
    case kMinimum: return Binary<T>([](V a, V b) HWY_ATTR { return Lesser(a, b); });
    case kEqual: return Binary<T>([](V a, V b) HWY_ATTR { return ToBools<T>(hn::Eq(a, b)); });
    case kNotEqual: return Binary<T>([](V a, V b) HWY_ATTR { return ToBools<T>(hn::Not(hn::Eq(a, b))); });
    case kLess: return Binary<T>([](V a, V b) HWY_ATTR { return ToBools<T>(hn::Lt(a, b)); });
    case kLessEqual: return Binary<T>([](V a, V b) HWY_ATTR { return ToBools<T>(hn::Le(a, b)); });
    case kGreater: return Binary<T>([](V a, V b) HWY_ATTR { return ToBools<T>(hn::Gt(a, b)); });
    case kGreaterEqual: return Binary<T>([](V a, V b) HWY_ATTR { return ToBools<T>(hn::Ge(a, b)); });
    default: return nullptr;
  }
  // clang-format on
}

using Singles = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Singles>;
using HalfWords = hn::Rebind<uint16_t, Singles>;

bool WidenBFloat16(const RowInput* inputs, void* output, int64_t count) {
  const auto widen = [](auto x) HWY_ATTR { return hn::ShiftLeft<16>(hn::PromoteTo(Words(), x)); };
  return Apply(output, count, widen, Reader<HalfWords>(inputs[0]));
}

// Rounds ties to even. The processors' own instruction would flush denormals.
bool NarrowToBFloat16(const RowInput* inputs, void* output, int64_t count) {
  const auto narrow = [](auto x) HWY_ATTR {
    const auto bits = hn::BitCast(Words(), x);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
    const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(Words(), 0x7fff)));
    const auto quiet = hn::Or(bits, hn::Set(Words(), 0x400000));
    return hn::TruncateTo(HalfWords(),
                          hn::ShiftRight<16>(hn::IfThenElse(hn::RebindMask(Words(), hn::IsNaN(x)), quiet, rounded)));
  };
  return Apply(output, count, narrow, Reader<Singles>(inputs[0]));
}

bool WidenFloat16(const RowInput* inputs, void* output, int64_t count) {
  const auto widen = [](auto x) HWY_ATTR {
    return hn::PromoteTo(Singles(), hn::BitCast(hn::Rebind<hwy::float16_t, Singles>(), x));
  };
  return Apply(output, count, widen, Reader<HalfWords>(inputs[0]));
}

bool NarrowToFloat16(const RowInput* inputs, void* output, int64_t count) {
  const auto narrow = [](auto x) HWY_ATTR {
    return hn::BitCast(HalfWords(), hn::DemoteTo(hn::Rebind<hwy::float16_t, Singles>(), x));
  };
  return Apply(output, count, narrow, Reader<Singles>(inputs[0]));
}

RowFunction FindCastRow(ir::DType from, ir::DType to) {
  using enum ir::DType;
  if (from == kBF16 && to == kF32) return WidenBFloat16;
  if (from == kF32 && to == kBF16) return NarrowToBFloat16;
  // Highway's emulation of the f16 instructions makes no promise for infinities and NaN.
  if (HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3) return nullptr;
  if (from == kF16 && to == kF32) return WidenFloat16;
  return from == kF32 && to == kF16 ? NarrowToFloat16 : nullptr;
}

RowFunction FindRow(ir::OpKind kind, ir::DType dtype) {
  if (kind == ir::OpKind::kSelect || kind == ir::OpKind::kCast) {
    const int64_t width = ir::ByteWidth(dtype);
    if (width <= 2) return width == 1 ? BitsRow<uint8_t>(kind) : BitsRow<uint16_t>(kind);
    return width == 4 ? BitsRow<uint32_t>(kind) : BitsRow<uint64_t>(kind);
  }
  if (dtype == ir::DType::kF32) return FloatRow<float>(kind);
  return dtype == ir::DType::kF64 ? FloatRow<double>(kind) : nullptr;
}

}  // namespace
}  // namespace eddy::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace eddy::kernels::cpu {

HWY_EXPORT(FindRow);
HWY_EXPORT(FindCastRow);

RowFunction VectorCastRow(ir::DType from, ir::DType to) { return HWY_DYNAMIC_DISPATCH(FindCastRow)(from, to); }

RowFunction VectorRow(ir::OpKind kind, ir::DType dtype) { return HWY_DYNAMIC_DISPATCH(FindRow)(kind, dtype); }

}  // namespace eddy::kernels::cpu
#endif
