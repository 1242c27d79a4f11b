// Copies that are no plain Map.
#pragma once

#include "access.cuh"

namespace eddy::code {

struct CopyBytes {
  using Arguments = CopyBytesArguments;

  EDDY_INLINE static void Run(const Arguments& a) {
    using Chunk = Pack<u32, Arguments::kBytesPerThread / 4>;
    const i64 start = ThreadNumber() * Arguments::kBytesPerThread;
#pragma unroll
    for (const Arguments::Span& span : a.spans) {
      const i64 count = Lesser<i64>(sizeof(Chunk), span.bytes - start);
      const bool is_aligned = (reinterpret_cast<u64>(span.from) | reinterpret_cast<u64>(span.to)) % sizeof(Chunk) == 0;
      if (count == sizeof(Chunk) && is_aligned) {
        *reinterpret_cast<Chunk*>(span.to + start) = *reinterpret_cast<const Chunk*>(span.from + start);
      } else {
        for (int i = 0; i < count; ++i) span.to[start + i] = span.from[start + i];
      }
    }
  }
};

// From a view that runs along axis 1 to one that runs along axis 0. A block turns a tile in shared memory, so that it
// both reads and writes neighbours.
template <typename T>
struct Transpose {
  using Arguments = Space<2, 4>;

  EDDY_INLINE static void Run(const Arguments& a) {
    // The spare column keeps a column's elements in different banks.
    __shared__ T tile[kWarp][kWarp + 1];
    i64 block = blockIdx.x;
    const i64 column = Peel(block, (a.sizes[0] + kWarp - 1) / kWarp) * kWarp;
    const i64 row = Peel(block, (a.sizes[1] + kWarp - 1) / kWarp) * kWarp;
    const i64 plane = Peel(block, a.sizes[2]);
    const int lane = threadIdx.x % kWarp;
    const auto element = [&](int tensor, int i, int j) -> T* {
      const i64(&strides)[4] = a.views[tensor].strides;
      const i64 offset = (column + i) * strides[0] + (row + j) * strides[1] + plane * strides[2] + block * strides[3];
      return column + i < a.sizes[0] && row + j < a.sizes[1] ? reinterpret_cast<T*>(a.views[tensor].data) + offset
                                                             : nullptr;
    };
    for (int i = threadIdx.x / kWarp; i < kWarp; i += kBlock / kWarp) {
      if (const T* from = element(0, i, lane)) tile[i][lane] = *from;
    }
    __syncthreads();
    for (int j = threadIdx.x / kWarp; j < kWarp; j += kBlock / kWarp) {
      if (T* to = element(1, lane, j)) *to = tile[lane][j];
    }
  }
};

}  // namespace eddy::code
