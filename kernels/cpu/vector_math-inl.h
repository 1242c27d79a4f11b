// Transcendental functions on vectors of f32 or f64, for every input. None depends on a fused multiply-add for its
// accuracy, and no lane on another.

// Highway includes this once for each target.
#if defined(EDDY_KERNELS_CPU_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EDDY_KERNELS_CPU_VECTOR_MATH_INL_H_
#undef EDDY_KERNELS_CPU_VECTOR_MATH_INL_H_
#else
#define EDDY_KERNELS_CPU_VECTOR_MATH_INL_H_
#endif

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace eddy::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename V>
HWY_INLINE V Splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

template <typename V>
constexpr bool kIsSingle = sizeof(hn::TFromV<V>) == 4;
template <typename V>
constexpr int kFractionBits = kIsSingle<V> ? 23 : 52;

// ln 2 in two parts, the first so short that its product with any exponent is exact.
template <typename V>
constexpr double kLn2High = kIsSingle<V> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <typename V>
constexpr double kLn2Low = kIsSingle<V> ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;

// The coefficients start from the constant term.
template <typename V, size_t kTerms>
HWY_INLINE V Polynomial(V x, const std::array<double, kTerms>& coefficients) {
  V sum = Splat<V>(coefficients.back());
#pragma unroll
  for (size_t i = 2; i <= kTerms; ++i) sum = hn::MulAdd(sum, x, Splat<V>(coefficients[kTerms - i]));
  return sum;
}

// 1/2!, 1/3!, ...
template <size_t kTerms>
constexpr std::array<double, kTerms> kExpSeries = [] {
  std::array<double, kTerms> terms = {};
  double factorial = 1;
  for (size_t i = 0; i < kTerms; ++i) terms[i] = 1 / (factorial *= static_cast<double>(i + 2));
  return terms;
}();

// 2/3, 2/5, ...
template <size_t kTerms>
constexpr std::array<double, kTerms> kAtanhSeries = [] {
  std::array<double, kTerms> terms = {};
  for (size_t i = 0; i < kTerms; ++i) terms[i] = 2 / static_cast<double>(2 * i + 3);
  return terms;
}();

template <typename V>
using Exponents = hn::Vec<hn::RebindToSigned<hn::DFromV<V>>>;

// For a normal result.
template <typename V>
HWY_INLINE V TwoToThe(Exponents<V> n) {
  const auto one = hn::BitCast(hn::DFromV<Exponents<V>>(), Splat<V>(1));
  return hn::BitCast(hn::DFromV<V>(), hn::Add(hn::ShiftLeft<kFractionBits<V>>(n), one));
}

// Returns the q, and sets the n, for which exp(x) = 2^n (1 + q) and q is near 0.
template <typename V>
HWY_INLINE V SplitExp(V x, Exponents<V>& n) {
  const hn::DFromV<Exponents<V>> di;
  // Adding this rounds to a whole number, and leaves that in the low bits.
  const V rounder = Splat<V>(kIsSingle<V> ? 0x1.8p23 : 0x1.8p52);
  const V shifted = hn::MulAdd(x, Splat<V>(std::numbers::log2e), rounder);
  const V whole = hn::Sub(shifted, rounder);
  n = hn::Sub(hn::BitCast(di, shifted), hn::BitCast(di, rounder));
  const V r = hn::NegMulAdd(whole, Splat<V>(kLn2Low<V>), hn::NegMulAdd(whole, Splat<V>(kLn2High<V>), x));
  return hn::MulAdd(hn::Mul(r, r), Polynomial(r, kExpSeries<(kIsSingle<V> ? 6 : 12)>), r);
}

// The lesser, and NaN where x is.
template <typename V>
HWY_INLINE V AtMost(V x, double limit) {
  return hn::IfThenElse(hn::Gt(x, Splat<V>(limit)), Splat<V>(limit), x);
}

template <typename V>
HWY_INLINE V Exponential(V x) {
  // These lanes are kept out of the arithmetic, as underflow is slow on some processors and masks make them common.
  const auto vanishes = hn::Lt(x, Splat<V>(kIsSingle<V> ? -104 : -746));
  Exponents<V> n;
  const V q = SplitExp(hn::IfThenZeroElse(vanishes, AtMost(x, kIsSingle<V> ? 89 : 710)), n);
  // Scaling in two steps reaches the denormals and infinity.
  const Exponents<V> half = hn::ShiftRight<1>(n);
  const V scale = TwoToThe<V>(half);
  return hn::IfThenZeroElse(vanishes, hn::Mul(hn::MulAdd(q, scale, scale), TwoToThe<V>(hn::Sub(n, half))));
}

template <typename V>
HWY_INLINE V Logarithm(V x) {
  using Limits = std::numeric_limits<hn::TFromV<V>>;
  const hn::DFromV<V> d;
  const hn::DFromV<Exponents<V>> di;
  const auto denormal = hn::Lt(x, Splat<V>(Limits::min()));
  const auto bits = hn::BitCast(di, hn::IfThenElse(denormal, hn::Mul(x, Splat<V>(0x1p54)), x));
  // x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const auto n = hn::ShiftRight<kFractionBits<V>>(hn::Sub(bits, hn::BitCast(di, Splat<V>(std::numbers::sqrt2 / 2))));
  const V f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<kFractionBits<V>>(n))), Splat<V>(1));
  const V whole = hn::Sub(hn::ConvertTo(d, n), hn::IfThenElseZero(denormal, Splat<V>(54)));
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const V s = hn::Div(f, hn::Add(f, Splat<V>(2)));
  const V z = hn::Mul(s, s);
  const V rest = hn::NegMulAdd(s, hn::NegMulAdd(z, Polynomial(z, kAtanhSeries<(kIsSingle<V> ? 4 : 10)>), f), f);
  V y = hn::MulAdd(whole, Splat<V>(kLn2High<V>), hn::MulAdd(whole, Splat<V>(kLn2Low<V>), rest));
  y = hn::IfThenElse(hn::Lt(x, hn::Inf(d)), y, x);
  y = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(hn::Inf(d)), y);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::NaN(d), y);
}

template <typename V>
HWY_INLINE V HyperbolicTangent(V x) {
  const V magnitude = AtMost(hn::Abs(x), 20);
  Exponents<V> n;
  const V q = SplitExp(hn::Add(magnitude, magnitude), n);
  const V scale = TwoToThe<V>(n);
  const V expm1 = hn::MulAdd(q, scale, hn::Sub(scale, Splat<V>(1)));
  return hn::CopySign(hn::Div(expm1, hn::Add(expm1, Splat<V>(2))), x);
}

template <typename V>
HWY_INLINE V Sigmoid(V x) {
  const V small = Exponential(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, Splat<V>(0)), small, Splat<V>(1)), hn::Add(small, Splat<V>(1)));
}

// For f32 only.
template <typename V>
HWY_INLINE V ErrorFunction(V x) {
  // Least-squares fits at Chebyshev nodes: of erf(x) / x - 1 in x^2 on [0, 1], and, weighted by erfc(x), of
  // log(erfc(x)) in x - 1 on [0, 3].
  static constexpr std::array kNear = {1.283791659e-01, -3.761262690e-01, 1.128359746e-01, -2.685432880e-02,
                                       5.189311943e-03, -8.018854992e-04, 7.882497107e-05};
  static constexpr std::array kFar = {-1.849605516e+00, -2.638966857e+00, -8.431177975e-01, -4.150305348e-02,
                                      9.895253012e-03,  -1.829635692e-03, 1.865517096e-04};
  const V magnitude = AtMost(hn::Abs(x), 4);
  const V near = hn::MulAdd(magnitude, Polynomial(hn::Mul(magnitude, magnitude), kNear), magnitude);
  Exponents<V> n;
  const V q = SplitExp(Polynomial(hn::Sub(magnitude, Splat<V>(1)), kFar), n);
  const V scale = TwoToThe<V>(n);
  const V far = hn::Sub(Splat<V>(1), hn::MulAdd(q, scale, scale));
  return hn::CopySign(hn::IfThenElse(hn::Ge(magnitude, Splat<V>(1)), far, near), x);
}

// `y` in the lanes where it is trusted, and the C library's answer in the others.
template <typename V>
HWY_INLINE V Mended(V x, V y, hn::Mask<hn::DFromV<V>> trusted, hn::TFromV<V> (*exact)(hn::TFromV<V>)) {
  const hn::DFromV<V> d;
  if (HWY_LIKELY(hn::AllTrue(d, trusted))) return y;
  hn::TFromV<V> lanes[hn::MaxLanes(d)], wanted[hn::MaxLanes(d)];
  hn::StoreU(x, d, lanes);
  hn::StoreU(hn::IfThenZeroElse(trusted, Splat<V>(1)), d, wanted);
  for (size_t i = 0; i < hn::MaxLanes(d); ++i) lanes[i] = wanted[i] != 0 ? exact(lanes[i]) : 0;
  return hn::IfThenElse(trusted, y, hn::LoadU(d, lanes));
}

// For a function that is x + O(x^2): x itself where that rounds to it, with its sign and as a denormal too.
template <typename V>
HWY_INLINE V UnlessTiny(V x, V y) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat<V>(kIsSingle<V> ? 0x1p-25 : 0x1p-54)), x, y);
}

// Near a root other than 0, the reduction of the argument leaves too few good bits.
template <typename V>
HWY_INLINE auto IsGoodAngle(V x, V y) {
  return hn::Or(hn::Lt(hn::Abs(x), Splat<V>(1)),
                hn::And(hn::Lt(hn::Abs(x), Splat<V>(1000)), hn::Gt(hn::Abs(y), Splat<V>(0x1p-8))));
}

template <typename V>
HWY_INLINE V Sine(V x) {
  const V y = UnlessTiny(x, hn::Sin(hn::DFromV<V>(), x));
  return Mended(x, y, IsGoodAngle(x, y), std::sin);
}

template <typename V>
HWY_INLINE V Cosine(V x) {
  // The polynomial alone misses cos(0) = 1 by a bit.
  const auto rounds_to_one = hn::Lt(hn::Abs(x), Splat<V>(kIsSingle<V> ? 0x1p-13 : 0x1p-27));
  const V y = hn::IfThenElse(rounds_to_one, Splat<V>(1), hn::Cos(hn::DFromV<V>(), x));
  return Mended(x, y, IsGoodAngle(x, y), std::cos);
}

template <typename V>
HWY_INLINE V ExponentialLessOne(V x) {
  Exponents<V> n;
  const V q = SplitExp(x, n), scale = TwoToThe<V>(n);
  const V y = hn::MulAdd(q, scale, hn::Sub(scale, Splat<V>(1)));
  return Mended(x, UnlessTiny(x, y), hn::Lt(hn::Abs(x), Splat<V>(80)), std::expm1);
}

// The second term makes up for the rounding of 1 + x.
template <typename V>
HWY_INLINE V LogarithmOfOnePlus(V x) {
  const V sum = hn::Add(x, Splat<V>(1));
  const V y = hn::Add(Logarithm(sum), hn::Div(hn::Sub(x, hn::Sub(sum, Splat<V>(1))), sum));
  return Mended(x, UnlessTiny(x, y), hn::And(hn::Gt(x, Splat<V>(-1)), hn::IsFinite(x)), std::log1p);
}

// As the ops `maximum` and `minimum`.
template <typename V>
HWY_INLINE V Greater(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Ge(a, b), hn::IsNaN(a)), a, b);
}

template <typename V>
HWY_INLINE V Lesser(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Le(a, b), hn::IsNaN(a)), a, b);
}

}  // namespace eddy::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // EDDY_KERNELS_CPU_VECTOR_MATH_INL_H_
