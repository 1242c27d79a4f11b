#include "kernels/cpu/reduction.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "absl/container/inlined_vector.h"
#include "core/ir/error.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/folds.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/loop_nest.h"
#include "kernels/cpu/stack_room.h"
#include "kernels/small_tensor.h"

namespace eddy::kernels::cpu {
namespace {

// One pass combines at most so many consecutive or strided elements, and leaves the partial results to the next. That
// tree bounds the rounding error, and is the same whichever threads take part.
constexpr int64_t kConsecutiveRun = 4096;
constexpr int64_t kStridedRun = 256;
constexpr int64_t kTileElements = 8192;
// Enough adjacent results that a fold down the columns reads long stretches of memory.
constexpr int64_t kTileColumns = 512;

struct Axis {
  int64_t size;
  int64_t stride;
  bool reduced;
};
// From the innermost.
using Axes = absl::InlinedVector<Axis, 8>;

void Append(Axes& axes, const Axis& axis) {
  if (axis.size == 1) return;
  if (axes.empty() || axes.back().reduced != axis.reduced || axes.back().size * axes.back().stride != axis.stride) {
    return axes.push_back(axis);
  }
  axes.back().size *= axis.size;
}

Scalar Identity(ir::OpKind combine, ir::DType dtype) {
  return ir::VisitDType(dtype, [&]<typename Stored>() {
    using T = ir::Computed<Stored>;
    using Limits = std::numeric_limits<T>;
    const T greatest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    const T least = Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::min();
    if (combine == ir::OpKind::kMaximum) return Scalar::Of(least);
    if (combine == ir::OpKind::kMinimum) return Scalar::Of(greatest);
    return Scalar::Of<T>(combine == ir::OpKind::kMultiply);
  });
}

// One pass. Sets `axes` to those of its output.
absl::StatusOr<Buffer> FoldLongestAxis(CpuStream& stream, const Folds& folds, const char* input, int64_t width,
                                       Axes& axes) {
  const Axis* longest = std::ranges::max_element(axes, {}, [](const Axis& a) { return a.reduced ? a.size : 0; });
  const Axis along = *longest;
  LoopNest others;
  Axes remaining;
  for (const Axis& axis : axes) {
    if (&axis == longest) continue;
    Append(remaining, {axis.size, others.size(), axis.reduced});
    others.Coalesce({axis.size, {axis.stride, others.size()}});
  }
  const int64_t run = EvenPart(along.size, along.stride == 1 ? kConsecutiveRun : kStridedRun);
  Loop runs = Tiled({along.size, {along.stride}}, run);
  runs.strides[1] = others.size();
  Append(remaining, {runs.size, others.size(), true});
  axes = std::move(remaining);
  EDDY_ASSIGN_OR_RETURN(Buffer output, stream.AllocateBytes(runs.size * others.size() * width));

  const Loop columns = others.Take(0);
  const int64_t tile = std::min(columns.size, columns.strides[0] == 1 ? kTileColumns : CeilDiv(kTileElements, run));
  LoopNest tiles;
  tiles.Wrap(Tiled(columns, tile));
  for (int level = 0; level < others.depth(); ++level) tiles.Wrap(others[level]);
  tiles.Wrap(runs);
  const int64_t cost = tile * (run * (along.stride == 1 || columns.strides[0] == 1 ? 1 : 4) + 4) + 16;
  EDDY_RETURN_IF_ERROR(
      stream.ForEach(tiles.size(), static_cast<double>(cost), [&](int64_t begin, int64_t end, Worker&) {
        for (Cursor at(tiles, begin); begin < end; ++begin, at.Next()) {
          folds.any({.input = input + at.offset(0) * width,
                     .length = std::min(run, along.size - at.index(tiles.depth() - 1) * run),
                     .step = along.stride,
                     .count = std::min(tile, columns.size - at.index(0) * tile),
                     .stride = columns.strides[0],
                     .output = static_cast<char*>(output.address()) + at.offset(1) * width});
        }
      }));
  return output;
}

// Returns a new buffer that is dense over the kept axes, in their order.
absl::StatusOr<Buffer> FoldAxes(CpuStream& stream, const Folds& folds, const Tensor& x, Axes axes) {
  if (std::ranges::none_of(axes, &Axis::reduced)) axes.push_back({1, 0, true});
  Buffer partial;
  for (const char* input = Data(x); std::ranges::any_of(axes, &Axis::reduced);) {
    EDDY_ASSIGN_OR_RETURN(partial, FoldLongestAxis(stream, folds, input, ir::ByteWidth(x.dtype), axes));
    input = static_cast<const char*>(partial.address());
  }
  return partial;
}

class Reduction {
 public:
  Reduction(const ir::Op& op, ir::DType dtype)
      : op_(op), combine_(CombineOf(op.kind)), folds_(FindFolds(combine_, dtype)) {}

  absl::Status operator()(CpuStream& stream, const Launch& launch) const {
    const Tensor& x = *launch.operands[0];
    Tensor& result = launch.results[0];
    if (x.size() == 0) {
      EDDY_RETURN_IF_ERROR(stream.Allocate(result));
      return Fill(stream, result, Identity(combine_, x.dtype));
    }
    if (IsSmall(x.shape)) return ReduceSmall(stream, x, result);
    if (result.rank() == 0 && x.size() <= kConsecutiveRun && x.IsRowMajor()) {
      folds_.any({.input = Data(x),
                  .length = x.size(),
                  .step = 1,
                  .count = 1,
                  .stride = 0,
                  .output = &(result.immediate = {})});
      return absl::OkStatus();
    }
    const uint64_t reduced = ReducedAxes(op_, x.shape, result.shape);
    // The result without its repeats. A broadcast axis of x costs nothing until the end.
    Tensor distinct = {.dtype = x.dtype, .shape = result.shape, .strides = ir::Ints(result.rank(), 0)};
    Axes axes;
    int64_t count = 1, repeats = 1;
    for (int64_t axis : OrderOf(x)) {
      const int64_t size = x.shape[axis], stride = x.strides[axis];
      const bool is_reduced = (reduced >> axis & 1) != 0;
      if (size == 1) continue;
      if (stride != 0) Append(axes, {size, stride, is_reduced});
      if (is_reduced) {
        if (stride == 0) repeats *= size;
      } else if (stride != 0) {
        distinct.strides[ResultAxis(axis, x.rank(), result.rank(), reduced)] = count;
        count *= size;
      }
    }
    EDDY_ASSIGN_OR_RETURN(distinct.buffer, FoldAxes(stream, folds_, x, std::move(axes)));
    if (repeats > 1) EDDY_RETURN_IF_ERROR(CombineRepeats(stream, distinct, count, repeats));
    if (count == result.size()) {
      result = std::move(distinct);
      return absl::OkStatus();
    }
    EDDY_RETURN_IF_ERROR(stream.Allocate(result));
    return stream.Copy(distinct, result);
  }

 private:
  absl::Status ReduceSmall(CpuStream& stream, const Tensor& x, Tensor& result) const {
    const int64_t columns = result.size();
    if (result.rank() > 0) EDDY_RETURN_IF_ERROR(stream.Allocate(result));
    result.immediate = {};
    if (columns == 1 && x.IsRowMajor()) {
      folds_.small(Data(x), nullptr, x.size(), 1, Data(result));
    } else {
      const Positions positions = RowsToReduce(x.shape, x.strides, ReducedAxes(op_, x.shape, result.shape));
      folds_.small(Data(x), positions.data(), x.size() / columns, columns, Data(result));
    }
    return absl::OkStatus();
  }

  int64_t ResultAxis(int64_t axis, int rank, int result_rank, uint64_t reduced) const {
    if (op_.kind == ir::OpKind::kSumTo || rank == result_rank) return axis - (rank - result_rank);
    return axis - std::popcount(reduced & ((uint64_t{1} << axis) - 1));
  }

  // Combines each of the `count` elements in the buffer with itself, by doubling, until it counts `repeats` times.
  absl::Status CombineRepeats(CpuStream& stream, Tensor& distinct, int64_t count, int64_t repeats) const {
    if (combine_ == ir::OpKind::kMaximum || combine_ == ir::OpKind::kMinimum) return absl::OkStatus();
    const ElementOp op = FindElementOp(combine_, distinct.dtype);
    const Tensor once = {.dtype = distinct.dtype, .buffer = distinct.buffer, .shape = {count}, .strides = {1}};
    Tensor total = {.dtype = distinct.dtype, .shape = {count}};
    EDDY_RETURN_IF_ERROR(stream.Allocate(total));
    const Tensor* so_far = &once;
    for (int bit = static_cast<int>(std::bit_width<uint64_t>(repeats)) - 2; bit >= 0; --bit, so_far = &total) {
      EDDY_RETURN_IF_ERROR(Map(stream, op, {so_far, so_far}, total));
      if ((repeats >> bit & 1) != 0) EDDY_RETURN_IF_ERROR(Map(stream, op, {&total, &once}, total));
    }
    distinct.buffer = std::move(total.buffer);
    return absl::OkStatus();
  }

  const ir::Op& op_;
  ir::OpKind combine_;
  Folds folds_;
};

}  // namespace

absl::Status ReduceRows(CpuStream& stream, const Folds& folds, int64_t size, ElementSource source, int64_t cost,
                        Tensor& result) {
  const int64_t rows = result.size(), length = size / rows, width = ir::ByteWidth(result.dtype);
  const int64_t run = EvenPart(length, kConsecutiveRun), runs = CeilDiv(length, run),
                tile = runs > 1 ? 1 : kConsecutiveRun / run;
  result.SetRowMajorStrides();
  result.immediate = {};
  // The first pass leaves a result for each run of each row.
  if (result.rank() > 0 || runs > 1) {
    EDDY_ASSIGN_OR_RETURN(result.buffer, stream.AllocateBytes(runs * rows * width));
  }
  const auto items = [&](int64_t begin, int64_t end, Worker&) {
    char* const room = EDDY_STACK_ROOM(std::min(tile, rows) * run * width);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t row = item / runs * tile, part = item % runs;
      const int64_t count = std::min(tile, rows - row), each = std::min(run, length - part * run);
      folds.any({.input = source(row * length + part * run, count * each, room),
                 .length = each,
                 .step = 1,
                 .count = count,
                 .stride = length,
                 .output = Data(result) + (part * rows + row) * width});
    }
  };
  const int64_t item_cost = std::min(tile, rows) * (run * (cost + 1) + 4);
  EDDY_RETURN_IF_ERROR(stream.ForEach(CeilDiv(rows, tile) * runs, static_cast<double>(item_cost), items));
  if (runs == 1) return absl::OkStatus();
  Axes axes;
  Append(axes, {rows, 1, false});
  Append(axes, {runs, rows, true});
  EDDY_ASSIGN_OR_RETURN(result.buffer, FoldAxes(stream, folds, result, std::move(axes)));
  return absl::OkStatus();
}

std::unique_ptr<Kernel> NewReductionKernel(const ir::Op& op, ir::DType dtype) {
  return MakeKernel(Reduction(op, dtype));
}

}  // namespace eddy::kernels::cpu
