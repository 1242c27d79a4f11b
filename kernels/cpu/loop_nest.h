// Nested loops that walk several strided tensors in step.
#ifndef EDDY_KERNELS_CPU_LOOP_NEST_H_
#define EDDY_KERNELS_CPU_LOOP_NEST_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/ir/type.h"

namespace eddy::kernels::cpu {

// Each of these is for a walk of at most kTensors.
template <size_t kTensors>
struct LoopOf {
  int64_t size;
  std::array<int64_t, kTensors> strides;
};

// The innermost loop comes first. None is empty.
template <size_t kTensors>
class LoopNestOf {
 public:
  using Loop = LoopOf<kTensors>;
  // A kernel may add a few loops over tiles to those over axes.
  static constexpr int kMaxDepth = ir::kMaxRank + 3;

  // Not defaulted, so that `loops_` is never zeroed.
  LoopNestOf() {}

  int depth() const { return depth_; }
  const Loop& operator[](int level) const { return loops_[level]; }
  int64_t size() const { return size_; }

  // Adds an outermost loop.
  void Wrap(const Loop& loop) {
    loops_[depth_++] = loop;
    size_ *= loop.size;
  }

  // The same, but a loop of one trip is dropped, and one that only continues the loop inside it is merged with that.
  void Coalesce(const Loop& loop) {
    if (loop.size == 1) return;
    if (depth_ == 0 || !Continues(loops_[depth_ - 1], loop)) return Wrap(loop);
    loops_[depth_ - 1].size *= loop.size;
    size_ *= loop.size;
  }

  // Removes and returns a loop. Past the outermost there are loops of one trip.
  Loop Take(int level) {
    if (level >= depth_) return {1, {}};
    const Loop loop = loops_[level];
    size_ = 1;
    --depth_;
    for (int i = 0; i < depth_; ++i) {
      if (i >= level) loops_[i] = loops_[i + 1];
      size_ *= loops_[i].size;
    }
    return loop;
  }

 private:
  static bool Continues(const Loop& inner, const Loop& outer) {
    return std::ranges::equal(inner.strides, outer.strides, {}, [&](int64_t stride) { return stride * inner.size; });
  }

  int depth_ = 0;
  int64_t size_ = 1;
  Loop loops_[kMaxDepth];
};

// Most walks have at most a result and three operands.
inline constexpr size_t kUsualTensors = 4;

// The loop over the tiles of `tile` trips that cover `loop`.
template <size_t kTensors = kUsualTensors>
LoopOf<kTensors> Tiled(LoopOf<kTensors> loop, int64_t tile) {
  loop.size = loop.size <= tile ? 1 : (loop.size + tile - 1) / tile;
  for (int64_t& stride : loop.strides) stride *= loop.size == 1 ? 0 : tile;
  return loop;
}

// A place in a nest, which must outlive it.
template <size_t kTensors>
class CursorOf {
 public:
  CursorOf(const LoopNestOf<kTensors>& nest, int64_t position) : nest_(nest) {
    for (int level = 0; level < nest.depth(); ++level) {
      indices_[level] = 0;
      if (position == 0) continue;
      Move(level, position % nest[level].size);
      position /= nest[level].size;
    }
  }

  int64_t index(int level) const { return indices_[level]; }
  int64_t offset(int tensor) const { return offsets_[tensor]; }

  // After the last place comes the first.
  void Next() {
    for (int level = 0; level < nest_.depth(); ++level) {
      if (indices_[level] + 1 < nest_[level].size) return Move(level, 1);
      Move(level, -indices_[level]);
    }
  }

 private:
  void Move(int level, int64_t trips) {
    indices_[level] += trips;
    for (size_t tensor = 0; tensor < offsets_.size(); ++tensor)
      offsets_[tensor] += trips * nest_[level].strides[tensor];
  }

  const LoopNestOf<kTensors>& nest_;
  std::array<int64_t, kTensors> offsets_ = {};
  int64_t indices_[LoopNestOf<kTensors>::kMaxDepth];
};

using PerTensor = std::array<int64_t, kUsualTensors>;
using Loop = LoopOf<kUsualTensors>;
using LoopNest = LoopNestOf<kUsualTensors>;
using Cursor = CursorOf<kUsualTensors>;

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_LOOP_NEST_H_
