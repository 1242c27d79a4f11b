// Reductions. None uses an atomic, so the order of terms is fixed by the settings.
#pragma once

#include "access.cuh"
#include "folds.cuh"

namespace eddy::code {

// Combines within each group of `lanes` threads, a power of two, into its first. All the block's threads call it.
template <typename Fold>
EDDY_INLINE typename Fold::Accumulator CombineLanes(typename Fold::Accumulator total, int lanes) {
  __shared__ typename Fold::Accumulator of_warps[kBlock / kWarp];
  for (int distance = Lesser(lanes, kWarp) / 2; distance > 0; distance /= 2)
    total = Fold::Combine(total, FromLane(total, threadIdx.x + distance));
  if (lanes <= kWarp) return total;
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = total;
  __syncthreads();
  if (threadIdx.x % lanes != 0) return total;
  for (int warp = 1; warp < lanes / kWarp; ++warp) total = Fold::Combine(total, of_warps[threadIdx.x / kWarp + warp]);
  return total;
}

template <typename Fold, typename Out>
EDDY_INLINE void PutTotal(char* out, i64 output, i64 part, i64 parts, typename Fold::Accumulator total) {
  if (parts == 1) {
    reinterpret_cast<Out*>(out)[output] = Convert<Out>(Fold::Finish(total));
  } else {
    reinterpret_cast<typename Fold::Accumulator*>(out)[output * parts + part] = total;
  }
}

// Reduces the elements that a Body returns, in rows of one length. The space's innermost axis may be longer than a row
// or shorter, and a pack is taken in pieces where that ends, so the order of terms owes nothing to any layout.
template <typename Body, int kRank, typename Fold, typename Out>
struct ReduceRows {
  struct Arguments {
    ReduceSettings settings;
    Space<Body::kTensors, kRank> space;
  };

  EDDY_INLINE static void Run(const Arguments& a) {
    constexpr int kWidth = Body::kWidth;
    const ReduceSettings& s = a.settings;
    i64 row = ThreadNumber();
    const i64 lane = Peel(row, s.lanes), part = Peel(row, s.parts);
    const i64 end = row < s.count ? Lesser((part + 1) * s.span, s.length) : 0;
    Cursor<Body::kTensors, kRank, kWidth> at{a.space};
    typename Fold::Accumulator total = Fold::Identity();
    for (i64 column = part * s.span + lane * kWidth; column < end;) {
      i64 line = row * s.length + column;
      const i64 origin = column - Peel(line, a.space.sizes[0]), stop = Lesser(end, origin + a.space.sizes[0]);
      at.SeekRow(line);
      while (column < stop) {
        at.index[0] = column - origin;
        at.count = static_cast<int>(Lesser<i64>(kWidth - (column & (kWidth - 1)), stop - column));
        const auto pack = Body::Run(at, nullptr);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          if (i < at.count) total = Fold::Combine(total, Fold::Take(Widen(pack.at[i]), column + i));
        }
        column += at.count;
        if ((column & (kWidth - 1)) == 0) column += (s.lanes - 1) * kWidth;
      }
    }
    total = CombineLanes<Fold>(total, static_cast<int>(s.lanes));
    if (lane == 0 && row < s.count) PutTotal<Fold, Out>(s.out, row, part, s.parts, total);
  }
};

// Reduces axis 1 of three.
template <typename T, int kWidth, typename Fold, typename Out>
struct ReduceColumns {
  struct Arguments {
    ReduceSettings settings;
    Space<1, 3> space;
  };

  EDDY_INLINE static void Run(const Arguments& a) {
    using Accumulator = typename Fold::Accumulator;
    __shared__ Accumulator of_threads[kBlock * kWidth];
    const ReduceSettings& s = a.settings;
    const int lanes = static_cast<int>(s.lanes), rows = kBlock / lanes, columns = lanes * kWidth;
    i64 outer = blockIdx.x;
    const i64 first = Peel(outer, s.count) * columns, part = Peel(outer, s.parts);
    Cursor<1, 3, kWidth> at{a.space};
    at.SeekColumn(first + threadIdx.x % lanes * kWidth);
    at.index[2] = outer;
    Accumulator totals[kWidth];
#pragma unroll
    for (Accumulator& total : totals) total = Fold::Identity();
    const i64 end = at.count > 0 ? Lesser((part + 1) * s.span, s.length) : 0;
    for (at.index[1] = part * s.span + threadIdx.x / lanes; at.index[1] < end; at.index[1] += rows) {
      const Pack<T, kWidth> pack = at.template Load<T>(0);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) totals[i] = Fold::Combine(totals[i], Fold::Take(Widen(pack.at[i]), at.index[1]));
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) of_threads[threadIdx.x * kWidth + i] = totals[i];
    __syncthreads();
    const int own = threadIdx.x;
    if (own >= columns || first + own >= a.space.sizes[0]) return;
    Accumulator total = of_threads[own];
    for (int row = 1; row < rows; ++row) total = Fold::Combine(total, of_threads[row * columns + own]);
    PutTotal<Fold, Out>(s.out, outer * a.space.sizes[0] + first + own, part, s.parts, total);
  }
};

// A warp for each output.
template <typename Fold, typename Out>
struct CombineParts {
  using Arguments = CombineArguments;

  EDDY_INLINE static void Run(const Arguments& a) {
    const i64 output = ThreadNumber() / kWarp;
    if (output >= a.outputs) return;
    const auto* parts = reinterpret_cast<const typename Fold::Accumulator*>(a.accumulators) + output * a.parts;
    typename Fold::Accumulator total = Fold::Identity();
    for (i64 part = threadIdx.x % kWarp; part < a.parts; part += kWarp) total = Fold::Combine(total, parts[part]);
    total = CombineLanes<Fold>(total, kWarp);
    if (threadIdx.x % kWarp == 0) PutTotal<Fold, Out>(a.out, output, 0, 1, total);
  }
};

}  // namespace eddy::code
