#include "kernels/cpu/elementwise.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/ir/error.h"
#include "kernels/cpu/block_copy.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/loop_nest.h"
#include "kernels/element_functions.h"

namespace eddy::kernels::cpu {
namespace {

using Inputs = absl::Span<const Tensor* const>;

constexpr int kMaxInputs = 3;
// The elements of a tile that passes through the stack, and of one that does not.
constexpr int64_t kStagedTile = 1024;
constexpr int64_t kDirectTile = 4096;
// Shorter rows are joined, by staging, rather than computed one by one.
constexpr int64_t kShortestRow = 8;
// The columns of a tile in which some tensor runs along the rows.
constexpr int64_t kTransposedColumns = 32;
// A larger result is written at the pace of memory, and often of page faults.
constexpr int64_t kCachedElements = int64_t{1} << 21;
constexpr int kStagingCost = 3;
constexpr int kHalfConversionCost = 48;

int CostOf(ir::OpKind kind, bool vectorised) {
  using enum ir::OpKind;
  if (kind == kFloorDivide || kind == kRemainder) return 256;
  if (kind == kPow || kind == kAtan2) return 48;
  const bool transcendental = kind >= kSqrt && kind <= kSigmoid;
  if (vectorised) return transcendental ? 3 : 1;
  return transcendental ? 48 : 2;
}

// A walk over tiles of the two chosen loops. Tensor 0 is the target.
class TiledMap {
 public:
  TiledMap(const ElementOp& op, Inputs inputs, const Tensor& target)
      : op_(op), count_(1 + static_cast<int>(inputs.size())) {
    for (int t = 0; t < count_; ++t) {
      const Tensor& tensor = t == 0 ? target : *inputs[t - 1];
      data_[t] = Data(tensor);
      widths_[t] = ir::ByteWidth(tensor.dtype);
    }
    LoopNest nest;
    for (int64_t axis : OrderOf(target)) {
      Loop loop = {target.shape[axis], {target.strides[axis]}};
      for (int t = 1; t < count_; ++t) loop.strides[t] = inputs[t - 1]->rank() == 0 ? 0 : inputs[t - 1]->strides[axis];
      nest.Coalesce(loop);
    }
    ChooseTiles(nest);
  }

  absl::Status Run(CpuStream& stream) const {
    std::atomic<bool> rejected = false;
    const bool beyond_caches = tiles_.size() * tile_rows_ * tile_columns_ > kCachedElements;
    const int64_t element_cost = op_.cost + (any_staged_ ? kStagingCost : 0) + (beyond_caches ? widths_[0] : 0);
    const int64_t cost = tile_rows_ * (tile_columns_ * element_cost + (joined_ ? 0 : 8));
    EDDY_RETURN_IF_ERROR(
        stream.ForEach(tiles_.size(), static_cast<double>(cost), [&](int64_t begin, int64_t end, Worker&) {
          for (Cursor at(tiles_, begin); begin < end; ++begin, at.Next()) {
            if (!RunTile(at)) rejected.store(true, std::memory_order_relaxed);
          }
        }));
    return rejected ? Rejection(op_.kind) : absl::OkStatus();
  }

 private:
  // The level that the first transposed input runs along, or the depth if there is none.
  int TransposedLevel(const LoopNest& nest) const {
    for (int t = 1; t < count_; ++t) {
      for (int level = 0; level < nest.depth(); ++level) {
        if (std::abs(columns_.strides[t]) > 1 && std::abs(nest[level].strides[t]) == 1) return level;
      }
    }
    return nest.depth();
  }

  void ChooseTiles(LoopNest& nest) {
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
    joined_ = columns_.size < kShortestRow && rows_.size > 4;
    for (int t = 0; t < count_; ++t) {
      const int64_t step = columns_.strides[t];
      const bool in_rows = step == 1 || columns_.size == 1 || (step == 0 && t > 0);
      staged_[t] = !in_rows || (joined_ && rows_.strides[t] != step * columns_.size);
      any_staged_ |= staged_[t];
    }
    const int64_t tile = any_staged_ || op_.widen != nullptr ? kStagedTile : kDirectTile;
    tile_columns_ = std::min(columns_.size, transposed ? std::max(kTransposedColumns, tile / rows_.size) : tile);
    tile_rows_ = rows_.size * tile_columns_ <= tile ? rows_.size : tile / tile_columns_;
    tiles_.Wrap(Tiled(columns_, tile_columns_));
    tiles_.Wrap(Tiled(rows_, tile_rows_));
    for (int outer = 0; outer < nest.depth(); ++outer) tiles_.Wrap(nest[outer]);
  }

  bool RunTile(const Cursor& at) const {
    const int64_t columns = std::min(tile_columns_, columns_.size - at.index(0) * tile_columns_);
    const int64_t rows = std::min(tile_rows_, rows_.size - at.index(1) * tile_rows_);
    alignas(64) char stages[1 + kMaxInputs][kStagedTile * sizeof(int64_t)];
    char* const target = data_[0] + at.offset(0) * widths_[0];
    char* output = staged_[0] ? stages[0] : target;
    RowInput inputs[kMaxInputs];
    PerTensor row_bytes;
    for (int t = 0; t < count_; ++t) row_bytes[t] = (staged_[t] ? columns : rows_.strides[t]) * widths_[t];
    for (int t = 1; t < count_; ++t) {
      const char* source = data_[t] + at.offset(t) * widths_[t];
      if (staged_[t]) CopyBlock(widths_[t], rows, columns, source, StridesOf(t), stages[t], {columns, 1});
      inputs[t - 1] = staged_[t] ? RowInput{stages[t], false} : RowInput{source, columns_.strides[t] == 0};
    }
    for (int64_t left = joined_ ? 1 : rows; left > 0; --left, output += row_bytes[0]) {
      const int64_t length = joined_ ? rows * columns : columns;
      if (!(op_.widen == nullptr ? op_.row(inputs, output, length) : HalfRow(inputs, output, length))) return false;
      for (int t = 1; t < count_; ++t) inputs[t - 1].data = static_cast<const char*>(inputs[t - 1].data) + row_bytes[t];
    }
    if (staged_[0]) CopyBlock(widths_[0], rows, columns, stages[0], {columns, 1}, target, StridesOf(0));
    return true;
  }

  bool HalfRow(const RowInput* inputs, void* output, int64_t length) const {
    alignas(64) float wide[2][kStagedTile];
    RowInput widened[2];
    for (int i = 0; i < count_ - 1; ++i) {
      op_.widen(&inputs[i], wide[i], inputs[i].repeats ? 1 : length);
      widened[i] = {wide[i], inputs[i].repeats};
    }
    if (widths_[0] == 1) return op_.row(widened, output, length);
    alignas(64) float computed[kStagedTile];
    const RowInput result = {computed, false};
    return op_.row(widened, computed, length) && op_.narrow(&result, output, length);
  }

  MatrixStrides StridesOf(int t) const { return {rows_.strides[t], columns_.strides[t]}; }

  const ElementOp& op_;
  const int count_;
  char* data_[1 + kMaxInputs];
  PerTensor widths_;
  Loop columns_;
  Loop rows_;
  int64_t tile_columns_;
  int64_t tile_rows_;
  // Whether a tile is computed as one row.
  bool joined_;
  bool staged_[1 + kMaxInputs];
  bool any_staged_ = false;
  LoopNest tiles_;
};

// Whether each input is row-major or a single value, and if so their rows.
bool AsRows(Inputs inputs, RowInput* rows) {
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

bool IsOneSmallRow(const ElementOp& op, int64_t size) {
  return op.widen == nullptr && size < kLeastSharedCost && size * op.cost < kLeastSharedCost;
}

// That of the first operand that has an element for each of the result's.
Order ResultOrder(Inputs operands, int rank) {
  for (const Tensor* operand : operands) {
    if (operand->rank() == rank && !IsBroadcast(*operand)) return OrderOf(*operand);
  }
  return RowMajorOrder(rank);
}

absl::Status RunElementwise(const ElementOp& op, CpuStream& stream, const Launch& launch) {
  Tensor& result = launch.results[0];
  const int64_t size = result.size();
  RowInput rows[kMaxInputs];
  const bool one_row = IsOneSmallRow(op, size) && AsRows(launch.operands, rows);
  result.strides =
      one_row ? RowMajorStrides(result.shape) : DenseStrides(result.shape, ResultOrder(launch.operands, result.rank()));
  bool reused = false;
  for (int i = 0; launch.donated >> i != 0 && i < std::ssize(launch.operands) && !reused; ++i) {
    reused = Reuse(launch, i, result);
  }
  if (!reused) {
    EDDY_ASSIGN_OR_RETURN(result.buffer, stream.AllocateBytes(size * ir::ByteWidth(result.dtype)));
    result.offset = 0;
  }
  if (one_row) return op.row(rows, Data(result), size) ? absl::OkStatus() : Rejection(op.kind);
  return TiledMap(op, launch.operands, result).Run(stream);
}

absl::Status RunIota(CpuStream& stream, const Launch& launch) {
  Tensor& result = launch.results[0];
  EDDY_RETURN_IF_ERROR(stream.Allocate(result));
  const int cost = ir::IsHalf(result.dtype) ? kHalfConversionCost : 2;
  return stream.ForEach(result.size(), cost, [&](int64_t begin, int64_t end, Worker&) {
    ir::VisitDType(result.dtype, [&]<typename T>() {
      T* elements = Data<T>(result);
      for (int64_t i = begin; i < end; ++i) elements[i] = Convert<T>(i);
    });
  });
}

}  // namespace

ElementOp FindElementOp(ir::OpKind kind, ir::DType dtype) {
  if (const RowFunction row = VectorRow(kind, dtype)) return {kind, row, CostOf(kind, true)};
  if (!ir::IsHalf(dtype)) return {kind, ScalarRow(kind, dtype), CostOf(kind, false)};
  ElementOp op = FindElementOp(kind, ir::DType::kF32);
  const ElementOp widen = CastOp(dtype, ir::DType::kF32), narrow = CastOp(ir::DType::kF32, dtype);
  op.cost += widen.cost + narrow.cost;
  op.widen = widen.row;
  op.narrow = narrow.row;
  return op;
}

ElementOp CastOp(ir::DType from, ir::DType to) {
  if (from == to) return {ir::OpKind::kCast, VectorRow(ir::OpKind::kCast, from)};
  if (const RowFunction row = VectorCastRow(from, to)) return {ir::OpKind::kCast, row};
  return {ir::OpKind::kCast, CastRow(from, to), ir::IsHalf(from) || ir::IsHalf(to) ? kHalfConversionCost : 2};
}

absl::Status Map(CpuStream& stream, const ElementOp& op, Inputs inputs, const Tensor& target) {
  const int64_t size = target.size();
  if (size == 0) return absl::OkStatus();
  RowInput rows[kMaxInputs];
  if (IsOneSmallRow(op, size) && target.IsRowMajor() && AsRows(inputs, rows)) {
    return op.row(rows, Data(target), size) ? stream.control().Poll() : Rejection(op.kind);
  }
  return TiledMap(op, inputs, target).Run(stream);
}

std::unique_ptr<Kernel> NewElementwiseKernel(const ir::Op& op) {
  const ir::DType dtype = op.operands.back()->type.dtype;
  const ElementOp element_op = op.kind == ir::OpKind::kCast ? CastOp(dtype, op.dtype()) : FindElementOp(op.kind, dtype);
  return MakeKernel(
      [element_op](CpuStream& stream, const Launch& launch) { return RunElementwise(element_op, stream, launch); });
}

std::unique_ptr<Kernel> NewIotaKernel() { return MakeKernel(&RunIota); }

}  // namespace eddy::kernels::cpu
