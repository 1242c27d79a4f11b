// The text that makes CUDA source into C++ for the host. What it leaves undefined, grid.cc supplies.
#ifndef EDDY_TESTS_CUDA_EMULATOR_PRELUDE_H_
#define EDDY_TESTS_CUDA_EMULATOR_PRELUDE_H_

#include <cstddef>
#include <string_view>

namespace eddy::emulator {

// As __eddy_entry below.
struct KernelEntry {
  void (*call)(void (*kernel)(), const char* parameters);
  void (*kernel)();
  size_t parameter_bytes;
  size_t launch_bound;
};

// As the numbers that are given to __eddy_shuffle below.
enum class WarpOp { kIndex, kXor, kUp, kDown, kSync };

// It is parsed for every batch, so it declares where it need not define.
inline constexpr std::string_view kPrelude = R"cuda(
#define __device__
#define __host__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static
// The keyword may not follow `static`.
#define alignas(...) __attribute__((aligned(__VA_ARGS__)))
#define memcpy __builtin_memcpy
#define memset __builtin_memset
#define __EDDY_UNCHECKED __attribute__((disable_sanitizer_instrumentation))

typedef unsigned long size_t;

struct __eddy_index { unsigned x; static constexpr unsigned y = 0, z = 0; };
struct __eddy_extent { unsigned x; static constexpr unsigned y = 1, z = 1; };
#define threadIdx (__eddy_thread())
#define blockIdx (__eddy_block())
#define blockDim (__eddy_threads())
#define gridDim (__eddy_blocks())
constexpr int warpSize = 32;

extern "C" {
__eddy_index __eddy_thread(), __eddy_block();
__eddy_extent __eddy_threads(), __eddy_blocks();
void __syncthreads(int line = __builtin_LINE());
void __syncwarp(unsigned mask = ~0u);
unsigned long __eddy_shuffle(int op, unsigned mask, unsigned long bits, int operand, int width);
unsigned __float_as_uint(float);
float __uint_as_float(unsigned);
long long __double_as_longlong(double);
double __longlong_as_double(long long);
float __double2float_rz(double);
}
int __float_as_int(float) asm("__float_as_uint");
float __int_as_float(int) asm("__uint_as_float");
unsigned long long atomicCAS(unsigned long long*, unsigned long long, unsigned long long) asm("atomicCAS");
unsigned long long atomicMin(unsigned long long*, unsigned long long) asm("atomicMin");

// Overloads, not a template, so that the types that CUDA refuses are refused.
#define __EDDY_SHUFFLE(name, op, T) \
  __EDDY_UNCHECKED inline T name(unsigned mask, T x, int operand, int width = 32) { \
    union { unsigned long bits; T value; } u; \
    u.bits = 0; u.value = x; u.bits = __eddy_shuffle(op, mask, u.bits, operand, width); \
    return u.value; \
  }
#define __EDDY_SHUFFLES(T) \
  __EDDY_SHUFFLE(__shfl_sync, 0, T) __EDDY_SHUFFLE(__shfl_xor_sync, 1, T) \
  __EDDY_SHUFFLE(__shfl_up_sync, 2, T) __EDDY_SHUFFLE(__shfl_down_sync, 3, T)
__EDDY_SHUFFLES(int) __EDDY_SHUFFLES(unsigned) __EDDY_SHUFFLES(long) __EDDY_SHUFFLES(unsigned long)
__EDDY_SHUFFLES(long long) __EDDY_SHUFFLES(unsigned long long) __EDDY_SHUFFLES(float) __EDDY_SHUFFLES(double)

#define __EDDY_MATH(name, floats, doubles) \
  extern "C" float name##f floats; extern "C" double name doubles; float name floats asm(#name "f");
#define __EDDY_UNARY(name) __EDDY_MATH(name, (float), (double))
#define __EDDY_BINARY(name) __EDDY_MATH(name, (float, float), (double, double))
__EDDY_UNARY(fabs) __EDDY_UNARY(floor) __EDDY_UNARY(ceil) __EDDY_UNARY(nearbyint) __EDDY_UNARY(rint)
__EDDY_UNARY(round) __EDDY_UNARY(trunc) __EDDY_UNARY(sqrt) __EDDY_UNARY(cbrt) __EDDY_UNARY(exp) __EDDY_UNARY(exp2)
__EDDY_UNARY(expm1) __EDDY_UNARY(log) __EDDY_UNARY(log2) __EDDY_UNARY(log10) __EDDY_UNARY(log1p) __EDDY_UNARY(sin)
__EDDY_UNARY(cos) __EDDY_UNARY(tan) __EDDY_UNARY(asin) __EDDY_UNARY(acos) __EDDY_UNARY(atan) __EDDY_UNARY(sinh)
__EDDY_UNARY(cosh) __EDDY_UNARY(tanh) __EDDY_UNARY(asinh) __EDDY_UNARY(acosh) __EDDY_UNARY(atanh) __EDDY_UNARY(erf)
__EDDY_UNARY(erfc) __EDDY_BINARY(pow) __EDDY_BINARY(atan2) __EDDY_BINARY(fmod) __EDDY_BINARY(copysign)
__EDDY_BINARY(fmax) __EDDY_BINARY(fmin) __EDDY_MATH(fma, (float, float, float), (double, double, double))
#define __EDDY_TEST(name) \
  inline bool name(float x) { return __builtin_##name(x); } inline bool name(double x) { return __builtin_##name(x); }
__EDDY_TEST(isfinite) __EDDY_TEST(isnan) __EDDY_TEST(isinf) __EDDY_TEST(signbit)

struct __eddy_entry { const void *call, *kernel; size_t parameter_bytes, launch_bound; };

// Where the parameter at `index` starts, or where the last one ends.
template <class... P> consteval size_t __eddy_offset(size_t index) {
  size_t at = 0, i = 0;
  ((i <= index ? at = (at + alignof(P) - 1) / alignof(P) * alignof(P) + (i++ < index ? sizeof(P) : 0) : 0), ...);
  return at;
}
template <class, size_t... I> struct __eddy_indices {};
template <class Indices, class... P> struct __eddy_caller;
template <size_t... I, class... P> struct __eddy_caller<__eddy_indices<size_t, I...>, P...> {
  static constexpr size_t bytes = __eddy_offset<P...>(sizeof...(P));
  __EDDY_UNCHECKED static void call(void (*kernel)(P...), char* parameters) {
    kernel(*(P*)(parameters + __eddy_offset<P...>(I))...);
  }
};
template <class... P>
__eddy_caller<__make_integer_seq<__eddy_indices, size_t, sizeof...(P)>, P...> __eddy_caller_of(void (*)(P...));
#define __EDDY_ENTRY(symbol, kernel, ...) \
  extern "C" const __eddy_entry symbol = {(const void*)decltype(__eddy_caller_of(kernel))::call, (const void*)kernel, \
                                          decltype(__eddy_caller_of(kernel))::bytes, (size_t)(__VA_ARGS__)};
)cuda";

// Stands in for the program's header of this name, which holds all its assembly.
inline constexpr std::string_view kPtxHeaderName = "ptx.cuh";
inline constexpr std::string_view kPtxHeader = R"cuda(
#pragma once
extern "C" float HalfToFloat(unsigned short bits);
extern "C" unsigned short FloatToHalf(float x);
extern "C" unsigned short FloatToBFloat(float x);
inline void Store16Bytes(void* to, unsigned a, unsigned b, unsigned c, unsigned d) {
  struct alignas(16) Words { unsigned at[4]; };
  *static_cast<Words*>(to) = Words{{a, b, c, d}};
}
)cuda";

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_PRELUDE_H_
