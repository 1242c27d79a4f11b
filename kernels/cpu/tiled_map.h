// Walks tensors of one shape and any strides in rows of consecutive elements.
#ifndef EDDY_KERNELS_CPU_TILED_MAP_H_
#define EDDY_KERNELS_CPU_TILED_MAP_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "absl/types/span.h"
#include "core/ir/error.h"
#include "kernels/cpu/block_copy.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/loop_nest.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/stack_room.h"

namespace eddy::kernels::cpu {

using Tensors = absl::Span<const Tensor* const>;

// The elements of a tile that passes through the stack.
inline constexpr int64_t kStagedTile = 1024;

// Whether each input is row-major or a single value, and if so their rows.
inline bool AsRows(Tensors inputs, RowInput* rows) {
  for (const Tensor* input : inputs) {
    bool repeats = true, consecutive = true;
    int64_t expected = 1;
    for (int axis = input->rank() - 1; axis >= 0; --axis) {
      if (input->shape[axis] == 1) continue;
      repeats &= input->strides[axis] == 0;
      consecutive &= input->strides[axis] == expected;
      expected *= input->shape[axis];
    }
    if (!repeats && !consecutive) return false;
    *rows++ = {Data(*input), repeats};
  }
  return true;
}

// A walk over tiles of two chosen loops, in the order of the first target. An input has the targets' shape or rank 0,
// and is either the same view as a target or apart from them all.
template <size_t kTensors>
class TiledMap {
 public:
  // Rows below `shortest_row` are joined, by staging, rather than computed one by one. With `short_rows` none is longer
  // than kStagedTile.
  TiledMap(Tensors targets, Tensors inputs, int64_t shortest_row, bool short_rows)
      : targets_(static_cast<int>(targets.size())), count_(targets_ + static_cast<int>(inputs.size())) {
    const auto tensor = [&](int t) -> const Tensor& { return t < targets_ ? *targets[t] : *inputs[t - targets_]; };
    for (int t = 0; t < count_; ++t) {
      data_[t] = Data(tensor(t));
      widths_[t] = ir::ByteWidth(tensor(t).dtype);
    }
    Nest nest;
    for (int64_t axis : OrderOf(tensor(0))) {
      LoopOf<kTensors> loop = {tensor(0).shape[axis], {}};
      for (int t = 0; t < count_; ++t) loop.strides[t] = tensor(t).rank() == 0 ? 0 : tensor(t).strides[axis];
      nest.Coalesce(loop);
    }
    ChooseTiles(nest, shortest_row, short_rows);
  }

  // Calls `row(inputs, targets, length)`, which costs `cost` for each element, and returns whether it was always true.
  template <typename Row>
  absl::StatusOr<bool> Run(CpuStream& stream, int64_t cost, const Row& row) const {
    std::atomic<bool> accepted = true;
    const bool beyond_caches = tiles_.size() * tile_rows_ * tile_columns_ > kCachedElements;
    const int64_t element_cost = cost + (any_staged_ ? kStagingCost : 0) + (beyond_caches ? widths_[0] : 0);
    const int64_t tile_cost = tile_rows_ * (tile_columns_ * element_cost + (joined_ ? 0 : 8));
    EDDY_RETURN_IF_ERROR(
        stream.ForEach(tiles_.size(), static_cast<double>(tile_cost), [&](int64_t begin, int64_t end, Worker&) {
          for (CursorOf<kTensors> at(tiles_, begin); begin < end; ++begin, at.Next()) {
            if (!RunTile(at, row)) accepted.store(false, std::memory_order_relaxed);
          }
        }));
    return accepted.load();
  }

 private:
  using Nest = LoopNestOf<kTensors>;

  static constexpr int64_t kDirectTile = 4096;
  // The columns of a tile in which some tensor runs along the rows.
  static constexpr int64_t kTransposedColumns = 32;
  // A larger result is written at the pace of memory, and often of page faults.
  static constexpr int64_t kCachedElements = int64_t{1} << 21;
  static constexpr int kStagingCost = 3;

  // The level that the first transposed tensor runs along, or the depth if there is none.
  int TransposedLevel(const Nest& nest) const {
    for (int t = 1; t < count_; ++t) {
      for (int level = 0; level < nest.depth(); ++level) {
        if (std::abs(columns_.strides[t]) > 1 && std::abs(nest[level].strides[t]) == 1) return level;
      }
    }
    return nest.depth();
  }

  void ChooseTiles(Nest& nest, int64_t shortest_row, bool short_rows) {
    columns_ = nest.Take(0);
    int level = TransposedLevel(nest);
    const bool transposed = level < nest.depth();
    if (!transposed) {
      level = 0;
      for (int outer = 1; outer < nest.depth() && columns_.size * nest[level].size < 64; ++outer) {
        if (nest[outer].size > nest[level].size) level = outer;
      }
    }
    rows_ = nest.Take(level);
    joined_ = columns_.size < shortest_row && rows_.size > 4;
    for (int t = 0; t < count_; ++t) {
      const int64_t step = columns_.strides[t];
      const bool in_rows = step == 1 || columns_.size == 1 || (step == 0 && t >= targets_);
      staged_[t] = !in_rows || (joined_ && rows_.strides[t] != step * columns_.size);
      any_staged_ |= staged_[t];
    }
    const int64_t tile = any_staged_ || short_rows ? kStagedTile : kDirectTile;
    // Only whole rows can be joined.
    const bool cuts_rows = transposed && !joined_;
    tile_columns_ = std::min(columns_.size, cuts_rows ? std::max(kTransposedColumns, tile / rows_.size) : tile);
    tile_rows_ = rows_.size * tile_columns_ <= tile ? rows_.size : tile / tile_columns_;
    for (int t = 0; t < count_; ++t) {
      stage_offsets_[t] = room_bytes_;
      if (staged_[t]) room_bytes_ += RoomFor(tile_rows_ * tile_columns_ * widths_[t]);
    }
    tiles_.Wrap(Tiled(columns_, tile_columns_));
    tiles_.Wrap(Tiled(rows_, tile_rows_));
    for (int outer = 0; outer < nest.depth(); ++outer) tiles_.Wrap(nest[outer]);
  }

  template <typename Row>
  bool RunTile(const CursorOf<kTensors>& at, const Row& row) const {
    const int64_t columns = std::min(tile_columns_, columns_.size - at.index(0) * tile_columns_);
    const int64_t rows = std::min(tile_rows_, rows_.size - at.index(1) * tile_rows_);
    char* const room = EDDY_STACK_ROOM(room_bytes_);
    const auto stage = [&](int t) { return room + stage_offsets_[t]; };
    const auto place = [&](int t) { return data_[t] + at.offset(t) * widths_[t]; };
    char* targets[kTensors];
    RowInput inputs[kTensors];
    int64_t row_bytes[kTensors];
    for (int t = 0; t < count_; ++t) row_bytes[t] = (staged_[t] ? columns : rows_.strides[t]) * widths_[t];
    for (int t = 0; t < targets_; ++t) targets[t] = staged_[t] ? stage(t) : place(t);
    for (int t = targets_; t < count_; ++t) {
      if (staged_[t]) CopyBlock(widths_[t], rows, columns, place(t), StridesOf(t), stage(t), {columns, 1});
      inputs[t] = staged_[t] ? RowInput{stage(t), false} : RowInput{place(t), columns_.strides[t] == 0};
    }
    for (int64_t left = joined_ ? 1 : rows; left > 0; --left) {
      if (!row(inputs + targets_, targets, joined_ ? rows * columns : columns)) return false;
      for (int t = 0; t < targets_; ++t) targets[t] += row_bytes[t];
      for (int t = targets_; t < count_; ++t) inputs[t].data = static_cast<const char*>(inputs[t].data) + row_bytes[t];
    }
    for (int t = 0; t < targets_; ++t) {
      if (staged_[t]) CopyBlock(widths_[t], rows, columns, stage(t), {columns, 1}, place(t), StridesOf(t));
    }
    return true;
  }

  MatrixStrides StridesOf(int t) const { return {rows_.strides[t], columns_.strides[t]}; }

  // The targets come first among the tensors.
  const int targets_;
  const int count_;
  char* data_[kTensors];
  int64_t widths_[kTensors];
  LoopOf<kTensors> columns_;
  LoopOf<kTensors> rows_;
  int64_t tile_columns_;
  int64_t tile_rows_;
  // Whether a tile is computed as one row.
  bool joined_;
  bool staged_[kTensors];
  bool any_staged_ = false;
  int64_t stage_offsets_[kTensors];
  int64_t room_bytes_ = 0;
  Nest tiles_;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_TILED_MAP_H_
