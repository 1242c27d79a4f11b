// Gathers and scatters.
#pragma once

#include "access.cuh"
#include "elements.cuh"
#include "errors.cuh"

namespace eddy::code {

// Adds the offset that the indices name at one position, and returns whether they are all in range.
template <int kAxes>
EDDY_INLINE bool Locate(const Indices<kAxes>& a, i64 position, i64& offset) {
#pragma unroll
  for (int n = 0; n < kAxes; ++n) {
    const IndexedAxis& axis = a.axes[n];
    const i64 index = Read<i64>(axis.positions, position * axis.positions.strides[0]);
    if (index < -axis.size || index >= axis.size) {
      Report(a.errors, n, position, index, axis.size);
      return false;
    }
    offset += (index < 0 ? index + axis.size : index) * axis.stride;
  }
  return true;
}

// The space has the result's shape. Its views are x with no stride for positions, the result, and one whose offsets are
// the positions. A pack lies within one position.
template <typename T, int kWidth, int kAxes, int kRank>
struct Gather {
  struct Arguments {
    Indices<kAxes> indices;
    i64 packs;
    Space<3, kRank> space;
  };

  EDDY_INLINE static void Run(const Arguments& a) {
    if (ThreadNumber() >= a.packs) return;
    Cursor<3, kRank, kWidth> at{a.space};
    at.SeekPack(ThreadNumber());
    i64 offset = 0;
    Pack<T, kWidth> pack = {};
    if (Locate(a.indices, at.Offset(2), offset)) pack = at.template Load<T>(0, offset);
    at.Store(1, pack);
  }
};

// An offset of -1 stands for one that is out of range.
template <int kAxes>
struct FindOffsets {
  struct Arguments {
    Indices<kAxes> indices;
    LocateSettings settings;
  };

  EDDY_INLINE static void Run(const Arguments& a) {
    const i64 position = ThreadNumber();
    if (position >= a.settings.count) return;
    i64 offset = 0;
    const bool exists = Locate(a.indices, position, offset);
    a.settings.offsets[position] = exists ? offset : -1;
  }
};

struct Replace {
  template <typename T>
  EDDY_INLINE static T Combine(T, T update) {
    return update;
  }
};
struct AddTo {
  template <typename T>
  EDDY_INLINE static T Combine(T x, T update) {
    return op_add(x, update);
  }
};
struct KeepGreatest {
  template <typename T>
  EDDY_INLINE static T Combine(T x, T update) {
    return update > x || update != update ? update : x;
  }
};

// The thread at the first of the updates for an offset applies them all, in their order.
template <typename T, int kWidth, typename Update>
struct Scatter {
  using Arguments = ScatterArguments;

  EDDY_INLINE static void Run(const Arguments& a) {
    if (ThreadNumber() >= a.packs) return;
    Cursor<2, 3, kWidth> at{a.space};
    at.SeekPack(ThreadNumber());
    const auto position = [&](i64 rank) { return a.order != nullptr ? a.order[rank] : rank; };
    i64 rank = at.index[1];
    const i64 offset = a.offsets[position(rank)];
    if (offset < 0 || (rank > 0 && a.offsets[position(rank - 1)] == offset)) return;
    Pack<T, kWidth> pack = at.template Load<T>(0, offset);
    // What is only moved keeps every bit, even of a NaN.
    using Total = Either<kSame<Update, Replace>, T, Computed<T>>;
    Total totals[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) totals[i] = Convert<Total>(pack.at[i]);
    for (; rank < a.space.sizes[1] && a.offsets[at.index[1] = position(rank)] == offset; ++rank) {
      pack = at.template Load<T>(1);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) totals[i] = Update::Combine(totals[i], Convert<Total>(pack.at[i]));
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) pack.at[i] = Convert<T>(totals[i]);
    at.Store(0, pack, offset);
  }
};

}  // namespace eddy::code
