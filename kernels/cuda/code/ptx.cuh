// All the device code that is written in PTX. NVIDIA's headers for the half types would double the time to compile.
#pragma once

__device__ __forceinline__ float HalfToFloat(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

// Both round to the nearest, ties to even.
__device__ __forceinline__ unsigned short FloatToHalf(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
__device__ __forceinline__ unsigned short FloatToBFloat(float x) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

// To an aligned address in global memory. Beside a path that stores the elements one by one, the compiler would cut up
// a plain store to share their code.
__device__ __forceinline__ void Store16Bytes(void* to, unsigned a, unsigned b, unsigned c, unsigned d) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
}
