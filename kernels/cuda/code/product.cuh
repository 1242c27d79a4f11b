// Matrix products for which cuBLASLt has nothing, or which take less time than a call of it.
#pragma once

#include "access.cuh"
#include "elements.cuh"

namespace eddy::code {

template <typename T>
struct Product {
  using Arguments = ProductArguments;
  using Wide = Computed<T>;

  EDDY_INLINE static void Run(const Arguments& a) {
    __shared__ Wide of_threads[kBlock];
    const int slices = static_cast<int>(a.slices), width = kBlock / slices, slice = threadIdx.x / width;
    const i64 output = static_cast<i64>(blockIdx.x) * width + threadIdx.x % width;
    i64 batch = output;
    const i64 column = Peel(batch, a.columns), row = Peel(batch, a.rows);
    const i64 in_a = row * a.a.strides[1] + batch * a.a.strides[2];
    const i64 in_b = column * a.b.strides[0] + batch * a.b.strides[2];
    const i64 terms = output < a.outputs ? a.terms : 0;
    Wide total = 0;
#pragma unroll 4
    for (i64 k = slice; k < terms; k += slices) {
      const Wide x = Widen(Read<T>(a.a, in_a + k * a.a.strides[0])), y = Widen(Read<T>(a.b, in_b + k * a.b.strides[1]));
      if constexpr (kIsReal<Wide>) {
        total = ::fma(x, y, total);
      } else {
        total = op_add(total, op_multiply(x, y));
      }
    }
    if (slices > 1) {
      of_threads[threadIdx.x] = total;
      __syncthreads();
    }
    if (slice > 0 || output >= a.outputs) return;
    for (int other = 1; other < slices; ++other) total = op_add(total, of_threads[other * width + threadIdx.x]);
    if (a.adds != 0)
      total = op_add(Widen(Read<T>(a.addend, column * a.addend.strides[0] + row * a.addend.strides[1])), total);
    reinterpret_cast<T*>(a.result)[output] = Convert<T>(total);
  }
};

}  // namespace eddy::code
