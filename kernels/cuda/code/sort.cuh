// A stable merge sort of lines, in which each entry finds its own place.
#pragma once

#include "access.cuh"

namespace eddy::code {

// Keys are ordered as their elements are, with the two zeros equal and every NaN last.
template <typename T>
EDDY_INLINE u64 KeyOf(T x) {
  constexpr u64 kSign = 1ull << 63;
  if constexpr (kIsReal<T>) {
    const u64 bits = __double_as_longlong(x);
    return x != x ? ~0ull : x == 0 ? kSign : x < 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<u64>(static_cast<i64>(x)) ^ kSign;
  }
}

EDDY_INLINE void PutEntry(const SortArguments& a, i64 line, i64 start, i64 rank, SortEntry entry) {
  if (rank >= a.keep) return;
  if (a.to != nullptr) {
    a.to[line * a.lines.length + start + rank] = entry;
  } else {
    const i64 offset = LineStart(a.lines, a.positions, line) + rank * a.positions.strides[0];
    reinterpret_cast<i64*>(a.positions.data)[offset] = entry.position;
  }
}

// Sorts runs of at most a block, by counting. A block takes as many runs as fit in it.
template <typename T>
struct SortRuns {
  using Arguments = SortArguments;

  EDDY_INLINE static void Run(const Arguments& a) {
    __shared__ u64 keys[kBlock];
    const int run = static_cast<int>(a.run), own = threadIdx.x % run, group = threadIdx.x / run;
    i64 line = static_cast<i64>(blockIdx.x) * (kBlock / run) + group;
    const i64 start = Peel(line, (a.lines.length + run - 1) / run) * run;
    const int count = static_cast<int>(Lesser<i64>(run, a.lines.length - start));
    const bool exists = group < kBlock / run && line < a.lines.count && own < count;
    u64 key = 0;
    if (exists) key = KeyOf(Widen(Read<T>(a.x, LineStart(a.lines, a.x, line) + (start + own) * a.x.strides[0])));
    keys[threadIdx.x] = key = a.descending != 0 ? ~key : key;
    __syncthreads();
    if (!exists) return;
    int rank = 0;
    for (int i = 0; i < count; ++i) {
      const u64 other = keys[group * run + i];
      rank += other < key || (other == key && i < own);
    }
    PutEntry(a, line, start, rank, {key, start + own});
  }
};

// Merges each pair of runs.
struct MergeRuns {
  using Arguments = SortArguments;

  EDDY_INLINE static void Run(const Arguments& a) {
    i64 line = ThreadNumber();
    const i64 place = Peel(line, a.lines.length), own = place & (a.run - 1);
    if (line >= a.lines.count || own >= a.keep) return;
    const SortEntry* entries = a.from + line * a.lines.length;
    const SortEntry entry = entries[place];
    const i64 other = (place - own) ^ a.run;
    i64 low = 0;
    for (i64 high = Lesser(Lesser(a.run, a.keep), a.lines.length - other); low < high;) {
      const i64 middle = (low + high) / 2;
      const u64 key = entries[other + middle].key;
      if (key < entry.key || (key == entry.key && other < place)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    PutEntry(a, line, place & ~(2 * a.run - 1), own + low, entry);
  }
};

}  // namespace eddy::code
