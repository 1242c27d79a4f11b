// The dtypes under their names in the IR, and conversions between them.
#pragma once

#include "arguments.cuh"
#include "ptx.cuh"

#define EDDY_INLINE __device__ __forceinline__

namespace eddy::code {

using i8 = signed char;
using u8 = unsigned char;
using i32 = int;
using u32 = unsigned;
using f32 = float;
using f64 = double;
struct f16 {
  unsigned short bits;
};
struct bf16 {
  unsigned short bits;
};

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;

template <typename T>
constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;
template <typename T>
constexpr bool kIsReal = kSame<T, f32> || kSame<T, f64>;
template <typename T>
constexpr bool kIsSigned = kSame<T, i8> || kSame<T, i32> || kSame<T, i64>;

template <bool kFirst, typename A, typename B>
struct Choice {
  using Type = A;
};
template <typename A, typename B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, typename A, typename B>
using Either = typename Choice<kFirst, A, B>::Type;

// What arithmetic on a stored T is done in.
template <typename T>
using Computed = Either<kIsHalf<T>, f32, T>;

template <typename T>
EDDY_INLINE T Greatest() {
  if constexpr (kIsReal<T>) return static_cast<T>(__uint_as_float(0x7F800000));
  if constexpr (kIsSigned<T>) return static_cast<T>(~0ull >> (65 - 8 * sizeof(T)));
  return static_cast<T>(255);
}

template <typename T>
EDDY_INLINE T Least() {
  if constexpr (kIsReal<T>) return -Greatest<T>();
  if constexpr (kIsSigned<T>) return static_cast<T>(-Greatest<T>() - 1);
  return 0;
}

template <typename T>
EDDY_INLINE T Lesser(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
EDDY_INLINE Computed<T> Widen(T x) {
  if constexpr (kSame<T, f16>) {
    return HalfToFloat(x.bits);
  } else if constexpr (kSame<T, bf16>) {
    return __uint_as_float(static_cast<u32>(x.bits) << 16);
  } else {
    return x;
  }
}

// An f32 that rounds to a half type as `x` itself would.
EDDY_INLINE f32 RoundToOdd(f64 x) {
  const f32 cut = __double2float_rz(x);
  return __uint_as_float(__float_as_uint(cut) | (static_cast<f64>(cut) != x));
}

// The op `cast`.
template <typename To, typename From>
EDDY_INLINE To Convert(From from) {
  using Wide = Computed<From>;
  const Wide x = Widen(from);
  if constexpr (kSame<To, From>) {
    return from;
  } else if constexpr (kIsHalf<To>) {
    const f32 single = kSame<Wide, f64> ? RoundToOdd(static_cast<f64>(x)) : static_cast<f32>(x);
    return To{kSame<To, f16> ? FloatToHalf(single) : FloatToBFloat(single)};
  } else if constexpr (kIsReal<Wide> && !kIsReal<To> && !kSame<To, bool>) {
    if (x >= static_cast<Wide>(Greatest<To>())) return Greatest<To>();
    if (x <= static_cast<Wide>(Least<To>())) return Least<To>();
    return x != x ? To{0} : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <typename T>
EDDY_INLINE T FromBits(u64 bits) {
  T x;
  memcpy(&x, &bits, sizeof(T));
  return x;
}

}  // namespace eddy::code
