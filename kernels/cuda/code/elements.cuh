// The elementwise ops, by their names in the IR, on Computed elements. kernels/element_functions.h defines them.
#pragma once

#include "dtypes.cuh"

namespace eddy::code {

// Arithmetic on it wraps rather than overflows.
template <typename T>
using Wrapping = Either<kIsReal<T>, T, Either<sizeof(T) == 8, u64, u32>>;

#define EDDY_UNARY(name, ...)       \
  template <typename T>             \
  EDDY_INLINE auto op_##name(T x) { \
    return __VA_ARGS__;             \
  }
#define EDDY_BINARY(name, ...)           \
  template <typename T>                  \
  EDDY_INLINE auto op_##name(T a, T b) { \
    return __VA_ARGS__;                  \
  }
#define EDDY_LIBRARY(name) EDDY_UNARY(name, ::name(x))

// clang-format off
EDDY_LIBRARY(floor) EDDY_LIBRARY(ceil) EDDY_LIBRARY(trunc) EDDY_LIBRARY(sqrt) EDDY_LIBRARY(exp) EDDY_LIBRARY(expm1)
EDDY_LIBRARY(log) EDDY_LIBRARY(log1p) EDDY_LIBRARY(sin) EDDY_LIBRARY(cos) EDDY_LIBRARY(tan) EDDY_LIBRARY(asin)
EDDY_LIBRARY(acos) EDDY_LIBRARY(atan) EDDY_LIBRARY(sinh) EDDY_LIBRARY(cosh) EDDY_LIBRARY(tanh) EDDY_LIBRARY(asinh)
EDDY_LIBRARY(acosh) EDDY_LIBRARY(atanh) EDDY_LIBRARY(erf)

EDDY_UNARY(negative, static_cast<T>(-static_cast<Wrapping<T>>(x)))
EDDY_UNARY(sign, x != x ? x : static_cast<T>((x > T{0}) - (x < T{0})))
EDDY_UNARY(round, ::nearbyint(x))
EDDY_UNARY(sigmoid, 1 / (1 + ::exp(-x)))
EDDY_UNARY(relu, x <= T{0} ? T{0} : x)
EDDY_UNARY(isnan, x != x)
EDDY_UNARY(isfinite, ::fabs(x) < Greatest<T>())
EDDY_UNARY(signbit, ::copysign(T{1}, x) < 0)
EDDY_UNARY(bitwise_invert, static_cast<T>(x ^ static_cast<T>(-1)))

EDDY_BINARY(add, static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b)))
EDDY_BINARY(subtract, static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b)))
EDDY_BINARY(multiply, static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b)))
EDDY_BINARY(divide, a / b)
EDDY_BINARY(maximum, a >= b || a != a ? a : b)
EDDY_BINARY(minimum, a <= b || a != a ? a : b)
EDDY_BINARY(atan2, ::atan2(a, b))
EDDY_BINARY(bitwise_and, static_cast<T>(a & b))
EDDY_BINARY(bitwise_or, static_cast<T>(a | b))
EDDY_BINARY(bitwise_xor, static_cast<T>(a ^ b))
EDDY_BINARY(bitwise_left_shift, static_cast<T>(static_cast<u64>(b) >= 8 * sizeof(T) ? 0 : static_cast<Wrapping<T>>(a) << b))
EDDY_BINARY(bitwise_right_shift, static_cast<T>(static_cast<u64>(b) >= 8 * sizeof(T) ? -(a < T{0}) : a >> b))
EDDY_BINARY(equal, a == b)
EDDY_BINARY(not_equal, a != b)
EDDY_BINARY(less, a < b)
EDDY_BINARY(less_equal, a <= b)
EDDY_BINARY(greater, a > b)
EDDY_BINARY(greater_equal, a >= b)
    // clang-format on

    template <typename T>
    EDDY_INLINE T op_abs(T x) {
  if constexpr (kIsReal<T>) {
    return ::fabs(x);
  } else {
    return x < T{0} ? op_negative(x) : x;
  }
}

template <typename T>
EDDY_INLINE T op_remainder(T a, T b) {
  T rest;
  if constexpr (kIsReal<T>) {
    rest = ::fmod(a, b);
    if (rest == 0) return ::copysign(T{0}, b);
  } else {
    if (b == 0 || (kIsSigned<T> && b == static_cast<T>(-1))) return 0;
    rest = static_cast<T>(a % b);
  }
  return rest != 0 && (rest < T{0}) != (b < T{0}) ? static_cast<T>(rest + b) : rest;
}

template <typename T>
EDDY_INLINE T op_floor_divide(T a, T b) {
  if constexpr (kIsReal<T>) {
    if (b == 0) return a / b;
    const T rest = ::fmod(a, b);
    const T quotient = ::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    return quotient == 0 ? ::copysign(T{0}, a / b) : quotient;
  } else {
    if (b == 0) return 0;
    if (kIsSigned<T> && b == static_cast<T>(-1)) return op_negative(a);
    return static_cast<T>(a / b - (a % b != 0 && (a < T{0}) != (b < T{0}) ? 1 : 0));
  }
}

template <typename T>
EDDY_INLINE T op_pow(T base, T exponent) {
  if constexpr (kIsReal<T>) {
    return exponent == 2 ? base * base : exponent == 1 ? base : ::pow(base, exponent);
  } else {
    Wrapping<T> result = 1;
    for (Wrapping<T> factor = base; exponent > 0; exponent >>= 1, factor *= factor) {
      if ((exponent & 1) != 0) result *= factor;
    }
    return static_cast<T>(result);
  }
}

EDDY_INLINE i64 op_philox(i64 key, i64 counter) {
  u32 k0 = key, k1 = key >> 32, c0 = counter, c1 = counter >> 32, c2 = 0, c3 = 0;
#pragma unroll
  for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
    const u64 first = u64{0xD2511F53} * c0, second = u64{0xCD9E8D57} * c2;
    c0 = static_cast<u32>(second >> 32) ^ c1 ^ k0;
    c1 = static_cast<u32>(second);
    c2 = static_cast<u32>(first >> 32) ^ c3 ^ k1;
    c3 = static_cast<u32>(first);
  }
  return static_cast<i64>(u64{c1} << 32 | c0);
}

}  // namespace eddy::code
