// The ways to reduce elements of the Computed type T.
#pragma once

#include "elements.cuh"

namespace eddy::code {

template <typename T>
struct Plain {
  using Accumulator = T;
  EDDY_INLINE static T Take(T x, i64) { return x; }
  EDDY_INLINE static T Finish(T total) { return total; }
};

template <typename T>
struct Sum : Plain<T> {
  EDDY_INLINE static T Identity() { return 0; }
  EDDY_INLINE static T Combine(T a, T b) { return op_add(a, b); }
};
template <typename T>
struct Prod : Plain<T> {
  EDDY_INLINE static T Identity() { return 1; }
  EDDY_INLINE static T Combine(T a, T b) { return op_multiply(a, b); }
};
template <typename T>
struct Max : Plain<T> {
  EDDY_INLINE static T Identity() { return Least<T>(); }
  EDDY_INLINE static T Combine(T a, T b) { return op_maximum(a, b); }
};
template <typename T>
struct Min : Plain<T> {
  EDDY_INLINE static T Identity() { return Greatest<T>(); }
  EDDY_INLINE static T Combine(T a, T b) { return op_minimum(a, b); }
};

template <typename T, bool kGreatest>
struct ArgExtreme {
  struct Accumulator {
    T value;
    i64 position;
  };
  EDDY_INLINE static Accumulator Identity() { return {kGreatest ? Least<T>() : Greatest<T>(), Greatest<i64>()}; }
  EDDY_INLINE static Accumulator Take(T x, i64 position) { return {x, position}; }
  EDDY_INLINE static bool Beats(T a, T b) { return (kGreatest ? a > b : a < b) || (a != a && b == b); }
  EDDY_INLINE static Accumulator Combine(Accumulator a, Accumulator b) {
    return Beats(b.value, a.value) || (!Beats(a.value, b.value) && b.position < a.position) ? b : a;
  }
  EDDY_INLINE static i64 Finish(Accumulator best) { return best.position; }
};
template <typename T>
using ArgMax = ArgExtreme<T, true>;
template <typename T>
using ArgMin = ArgExtreme<T, false>;

}  // namespace eddy::code
