// What each elementwise op does to one element. The interpreter applies these to scalars, and a device's kernels must
// agree with them: exactly, or for the transcendental functions within rounding.
#ifndef EDDY_KERNELS_ELEMENT_FUNCTIONS_H_
#define EDDY_KERNELS_ELEMENT_FUNCTIONS_H_

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "absl/status/status.h"
#include "core/ir/error.h"
#include "core/ir/op_table.h"

namespace eddy::kernels {

template <typename T>
concept Real = std::floating_point<T>;
template <typename T>
concept Whole = std::integral<T> && !std::same_as<T, bool>;
template <typename T>
concept Number = Real<T> || Whole<T>;

// Arithmetic on the result wraps rather than overflows.
template <Number T>
constexpr auto Wrapping(T x) {
  if constexpr (Real<T>) {
    return x;
  } else {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(x);
  }
}

template <Number T>
T Negate(T x) {
  return static_cast<T>(-Wrapping(x));
}

template <Number T>
T Remainder(T a, T b) {
  T rest;
  if constexpr (Real<T>) {
    rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(T{0}, b);
  } else {
    if (b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1))) return 0;
    rest = static_cast<T>(a % b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? static_cast<T>(rest + b) : rest;
}

template <Number T>
T FloorDivide(T a, T b) {
  if constexpr (Real<T>) {
    // Through fmod, so that the quotient agrees with Remainder even where a / b rounds to a whole number.
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b);
    const T quotient = std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    return quotient == 0 ? std::copysign(T{0}, a / b) : quotient;
  } else {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return Negate(a);
    return static_cast<T>(a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0));
  }
}

template <Number T>
T Power(T base, T exponent) {
  if constexpr (Real<T>) {
    // Kernels take a short cut for these, which must change no bit.
    return exponent == 2 ? base * base : exponent == 1 ? base : std::pow(base, exponent);
  } else {
    auto result = Wrapping(T{1});
    for (auto factor = Wrapping(base); exponent > 0; exponent >>= 1, factor *= factor) {
      if ((exponent & 1) != 0) result *= factor;
    }
    return static_cast<T>(result);
  }
}

template <Whole T>
bool ShiftsAllOut(T count) {
  return Wrapping(count) >= 8 * sizeof(T);
}

// Philox-4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
inline int64_t Philox(uint64_t key, uint64_t counter) {
  uint32_t k0 = key, k1 = key >> 32, c0 = counter, c1 = counter >> 32, c2 = 0, c3 = 0;
  for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
    const uint64_t first = uint64_t{0xD2511F53} * c0, second = uint64_t{0xCD9E8D57} * c2;
    c0 = (second >> 32) ^ c1 ^ k0;
    c1 = second;
    c2 = (first >> 32) ^ c3 ^ k1;
    c3 = first;
  }
  return static_cast<int64_t>(uint64_t{c1} << 32 | c0);
}

// The op `cast`, between stored types.
template <typename To, typename From>
To Convert(From from) {
  const ir::Computed<From> x = static_cast<ir::Computed<From>>(from);
  if constexpr (Whole<To> && Real<ir::Computed<From>>) {
    using Limits = std::numeric_limits<To>;
    if (x >= static_cast<ir::Computed<From>>(Limits::max())) return Limits::max();
    if (x <= static_cast<ir::Computed<From>>(Limits::min())) return Limits::min();
    if (x != x) return 0;
  }
  return static_cast<To>(x);
}

// Whether an integer op fails on this second operand. Its element function is harmless even then.
template <typename T>
bool Rejects(ir::OpKind kind, T second) {
  if constexpr (Whole<T>) {
    if (kind == ir::OpKind::kPow) return second < 0;
    return second == 0 && (kind == ir::OpKind::kFloorDivide || kind == ir::OpKind::kRemainder);
  }
  return false;
}

inline absl::Status Rejection(ir::OpKind kind) {
  return Error(Reason::kArithmetic,
               kind == ir::OpKind::kPow ? "an integer to a negative power" : "integer division by zero");
}

// Calls `visit` with the function of an elementwise op other than `cast` and `select`, or for any other op with null.
// The function takes one or two ir::Computed elements, of those dtypes only that the op allows, and returns one or a
// bool.
template <typename Visitor>
decltype(auto) VisitElementFunction(ir::OpKind kind, Visitor&& visit) {
  using enum ir::OpKind;
  // clang-format off
  switch (kind) {
    case kNegative: return visit([]<Number T>(T x) { return Negate(x); });
    case kAbs: return visit([]<Number T>(T x) -> T {
      if constexpr (Real<T>) return std::fabs(x); else return x < 0 ? Negate(x) : x;
    });
    case kSign: return visit([]<Number T>(T x) { return x != x ? x : static_cast<T>((x > 0) - (x < 0)); });
    case kFloor: return visit([](Real auto x) { return std::floor(x); });
    case kCeil: return visit([](Real auto x) { return std::ceil(x); });
    case kRound: return visit([](Real auto x) { return std::nearbyint(x); });
    case kTrunc: return visit([](Real auto x) { return std::trunc(x); });
    case kSqrt: return visit([](Real auto x) { return std::sqrt(x); });
    case kExp: return visit([](Real auto x) { return std::exp(x); });
    case kExpm1: return visit([](Real auto x) { return std::expm1(x); });
    case kLog: return visit([](Real auto x) { return std::log(x); });
    case kLog1p: return visit([](Real auto x) { return std::log1p(x); });
    case kSin: return visit([](Real auto x) { return std::sin(x); });
    case kCos: return visit([](Real auto x) { return std::cos(x); });
    case kTan: return visit([](Real auto x) { return std::tan(x); });
    case kAsin: return visit([](Real auto x) { return std::asin(x); });
    case kAcos: return visit([](Real auto x) { return std::acos(x); });
    case kAtan: return visit([](Real auto x) { return std::atan(x); });
    case kSinh: return visit([](Real auto x) { return std::sinh(x); });
    case kCosh: return visit([](Real auto x) { return std::cosh(x); });
    case kTanh: return visit([](Real auto x) { return std::tanh(x); });
    case kAsinh: return visit([](Real auto x) { return std::asinh(x); });
    case kAcosh: return visit([](Real auto x) { return std::acosh(x); });
    case kAtanh: return visit([](Real auto x) { return std::atanh(x); });
    case kErf: return visit([](Real auto x) { return std::erf(x); });
    case kSigmoid: return visit([](Real auto x) { return 1 / (1 + std::exp(-x)); });
    case kRelu: return visit([]<Number T>(T x) { return x <= 0 ? T{0} : x; });
    case kIsNan: return visit([](Real auto x) { return x != x; });
    case kIsFinite: return visit([](Real auto x) { return std::isfinite(x); });
    case kSignBit: return visit([](Real auto x) { return std::signbit(x); });
    case kBitwiseInvert: return visit([]<std::integral T>(T x) -> T {
      if constexpr (Whole<T>) return static_cast<T>(~x); else return !x;
    });
    case kAdd: return visit([]<Number T>(T a, T b) { return static_cast<T>(Wrapping(a) + Wrapping(b)); });
    case kSubtract: return visit([]<Number T>(T a, T b) { return static_cast<T>(Wrapping(a) - Wrapping(b)); });
    case kMultiply: return visit([]<Number T>(T a, T b) { return static_cast<T>(Wrapping(a) * Wrapping(b)); });
    case kDivide: return visit([]<Real T>(T a, T b) { return a / b; });
    case kFloorDivide: return visit([]<Number T>(T a, T b) { return FloorDivide(a, b); });
    case kRemainder: return visit([]<Number T>(T a, T b) { return Remainder(a, b); });
    case kPow: return visit([]<Number T>(T a, T b) { return Power(a, b); });
    case kMaximum: return visit([]<typename T>(T a, T b) { return a >= b || a != a ? a : b; });
    case kMinimum: return visit([]<typename T>(T a, T b) { return a <= b || a != a ? a : b; });
    case kAtan2: return visit([]<Real T>(T a, T b) { return std::atan2(a, b); });
    case kBitwiseAnd: return visit([]<std::integral T>(T a, T b) { return static_cast<T>(a & b); });
    case kBitwiseOr: return visit([]<std::integral T>(T a, T b) { return static_cast<T>(a | b); });
    case kBitwiseXor: return visit([]<std::integral T>(T a, T b) { return static_cast<T>(a ^ b); });
    case kShiftLeft: return visit([]<Whole T>(T a, T b) { return static_cast<T>(ShiftsAllOut(b) ? 0 : Wrapping(a) << b); });
    case kShiftRight: return visit([]<Whole T>(T a, T b) { return static_cast<T>(ShiftsAllOut(b) ? -(a < 0) : a >> b); });
    case kEqual: return visit([]<typename T>(T a, T b) { return a == b; });
    case kNotEqual: return visit([]<typename T>(T a, T b) { return a != b; });
    case kLess: return visit([]<typename T>(T a, T b) { return a < b; });
    case kLessEqual: return visit([]<typename T>(T a, T b) { return a <= b; });
    case kGreater: return visit([]<typename T>(T a, T b) { return a > b; });
    case kGreaterEqual: return visit([]<typename T>(T a, T b) { return a >= b; });
    case kPhilox: return visit([]<std::same_as<int64_t> T>(T key, T counter) { return Philox(key, counter); });
    default: return visit(nullptr);
  }
  // clang-format on
}

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_ELEMENT_FUNCTIONS_H_
