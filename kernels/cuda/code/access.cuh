// How a thread finds its elements, and reads and writes them.
#pragma once

#include "dtypes.cuh"

namespace eddy::code {

EDDY_INLINE i64 ThreadNumber() { return static_cast<i64>(blockIdx.x) * kBlock + threadIdx.x; }

// Divides `number`, which is not negative, and returns the remainder. Division of 64 bits takes five times as long.
EDDY_INLINE i64 Peel(i64& number, i64 size) {
  const i64 before = number;
  if (before < size) {
    number = 0;
  } else {
    number = before >> 32 == 0 ? static_cast<u32>(before) / static_cast<u32>(size) : before / size;
  }
  return before - number * size;
}

template <typename T, int kRank>
EDDY_INLINE T Read(const View<kRank>& view, i64 offset) {
  return view.data == nullptr ? FromBits<T>(view.immediate) : reinterpret_cast<const T*>(view.data)[offset];
}

// Neighbours, which one instruction moves if they are aligned.
template <typename T, int kWidth>
struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Pack {
  T at[kWidth];
};

template <typename T, int kWidth>
EDDY_INLINE void StoreWhole(T* to, const Pack<T, kWidth>& pack) {
  constexpr int kBytes = sizeof(pack);
  using Word = Either<kBytes == 8, u64, Either<kBytes == 2, unsigned short, Either<kBytes == 1, u8, u32>>>;
  Word words[kBytes / sizeof(Word)];
  memcpy(words, &pack, kBytes);
  if constexpr (kBytes < 16) {
    *reinterpret_cast<Word*>(to) = words[0];
  } else {
#pragma unroll
    for (int i = 0; i < kBytes / 4; i += 4)
      Store16Bytes(reinterpret_cast<u32*>(to) + i, words[i], words[i + 1], words[i + 2], words[i + 3]);
  }
}

// A thread's pack, of which the first `count` elements exist.
template <int kTensors, int kRank, int kWidth>
struct Cursor {
  const Space<kTensors, kRank>& space;
  i64 index[kRank];
  int count;

  EDDY_INLINE void SeekRow(i64 row) {
#pragma unroll
    for (int axis = 1; axis < kRank - 1; ++axis) index[axis] = Peel(row, space.sizes[axis]);
    index[kRank - 1] = row;
  }
  EDDY_INLINE void SeekColumn(i64 column) {
    index[0] = column;
    count = static_cast<int>(Lesser<i64>(kWidth, space.sizes[0] - column));
  }
  EDDY_INLINE void SeekPack(i64 pack) {
    SeekColumn(Peel(pack, (space.sizes[0] + kWidth - 1) / kWidth) * kWidth);
    SeekRow(pack);
  }

  EDDY_INLINE i64 Offset(int tensor) const {
    i64 offset = 0;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) offset += index[axis] * space.views[tensor].strides[axis];
    return offset;
  }
  template <typename T>
  EDDY_INLINE T* Address(int tensor, i64 offset) const {
    return reinterpret_cast<T*>(space.views[tensor].data) + (offset + Offset(tensor));
  }
  template <typename T>
  EDDY_INLINE bool IsWhole(const T* first, i64 step) const {
    return step == 1 && count == kWidth && reinterpret_cast<u64>(first) % alignof(Pack<T, kWidth>) == 0;
  }

  // The elements that do not exist repeat the first.
  template <typename T>
  EDDY_INLINE Pack<T, kWidth> Load(int tensor, i64 offset = 0) const {
    const View<kRank>& view = space.views[tensor];
    const T* first = Address<T>(tensor, offset);
    const i64 step = view.strides[0];
    if (IsWhole(first, step)) return *reinterpret_cast<const Pack<T, kWidth>*>(first);
    Pack<T, kWidth> pack;
    pack.at[0] = view.data == nullptr ? FromBits<T>(view.immediate) : *first;
#pragma unroll
    for (int i = 1; i < kWidth; ++i) pack.at[i] = step != 0 && i < count ? first[i * step] : pack.at[0];
    return pack;
  }

  template <typename T>
  EDDY_INLINE void Store(int tensor, const Pack<T, kWidth>& pack, i64 offset = 0) const {
    T* first = Address<T>(tensor, offset);
    const i64 step = space.views[tensor].strides[0];
    if (IsWhole(first, step)) return StoreWhole(first, pack);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (i < count) first[i * step] = pack.at[i];
    }
  }
};

// Where a line starts in a view.
EDDY_INLINE i64 LineStart(const Lines& lines, const View<3>& view, i64 line) {
  const i64 inner = Peel(line, lines.inner);
  return inner * view.strides[1] + line * view.strides[2];
}

// The value of another lane of the warp, all of whose lanes must call this.
template <typename T>
EDDY_INLINE T FromLane(T value, int lane) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (u32& word : words) word = __shfl_sync(~0u, word, lane & (kWarp - 1));
  memcpy(&value, words, sizeof(T));
  return value;
}

}  // namespace eddy::code
