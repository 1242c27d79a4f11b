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

ir::OpKind CombineOf(ir::OpKind kind) {
  using enum ir::OpKind;
  return kind == kProd ? kMultiply : kind == kMax ? kMaximum : kind == kMin ? kMinimum : kAdd;
}

class Reduction {
 public:
  Reduction(const ir::Op& op, ir::DType dtype)
      : combine_(CombineOf(op.kind)), fold_(FindFold(combine_, dtype)), to_sizes_(op.kind == ir::OpKind::kSumTo) {
    if (to_sizes_) return;
    for (int64_t axis : op.List(ir::Attr::kAxes)) axes_ |= uint64_t{1} << axis;
  }

  absl::Status operator()(CpuStream& stream, const Launch& launch) const {
    const Tensor& x = *launch.operands[0];
    Tensor& result = launch.results[0];
    if (x.size() == 0) {
      EDDY_RETURN_IF_ERROR(stream.Allocate(result));
      return Fill(stream, result, Identity(combine_, x.dtype));
    }
    if (result.rank() == 0 && x.size() <= kConsecutiveRun && x.IsRowMajor()) {
      fold_({.input = Data(x),
             .length = x.size(),
             .step = 1,
             .count = 1,
             .stride = 0,
             .output = &(result.immediate = {})});
      return absl::OkStatus();
    }
    const uint64_t reduced = to_sizes_ ? AxesToSum(x.shape, result.shape) : axes_;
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
        distinct.strides[ResultAxis(axis, x.rank(), result.rank())] = count;
        count *= size;
      }
    }
    EDDY_ASSIGN_OR_RETURN(distinct.buffer, FoldAxes(stream, x, std::move(axes)));
    if (repeats > 1) EDDY_RETURN_IF_ERROR(CombineRepeats(stream, distinct, count, repeats));
    if (count == result.size()) {
      result = std::move(distinct);
      return absl::OkStatus();
    }
    EDDY_RETURN_IF_ERROR(stream.Allocate(result));
    return stream.Copy(distinct, result);
  }

 private:
  static uint64_t AxesToSum(const ir::Shape& from, const ir::Shape& to) {
    const size_t leading = from.size() - to.size();
    uint64_t axes = 0;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (axis < leading || to[axis - leading] == 1) axes |= uint64_t{1} << axis;
    }
    return axes;
  }

  int64_t ResultAxis(int64_t axis, int rank, int result_rank) const {
    if (to_sizes_ || rank == result_rank) return axis - (rank - result_rank);
    return axis - std::popcount(axes_ & ((uint64_t{1} << axis) - 1));
  }

  // Returns a new buffer that is dense over the kept axes, in their order.
  absl::StatusOr<Buffer> FoldAxes(CpuStream& stream, const Tensor& x, Axes axes) const {
    if (std::ranges::none_of(axes, &Axis::reduced)) axes.push_back({1, 0, true});
    Buffer partial;
    for (const char* input = Data(x); std::ranges::any_of(axes, &Axis::reduced);) {
      EDDY_ASSIGN_OR_RETURN(partial, FoldLongestAxis(stream, input, ir::ByteWidth(x.dtype), axes));
      input = static_cast<const char*>(partial.address());
    }
    return partial;
  }

  // One pass. Sets `axes` to those of its output.
  absl::StatusOr<Buffer> FoldLongestAxis(CpuStream& stream, const char* input, int64_t width, Axes& axes) const {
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
            fold_({.input = input + at.offset(0) * width,
                   .length = std::min(run, along.size - at.index(tiles.depth() - 1) * run),
                   .step = along.stride,
                   .count = std::min(tile, columns.size - at.index(0) * tile),
                   .stride = columns.strides[0],
                   .output = static_cast<char*>(output.address()) + at.offset(1) * width});
          }
        }));
    return output;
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

  ir::OpKind combine_;
  FoldFunction fold_;
  bool to_sizes_;
  uint64_t axes_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> NewReductionKernel(const ir::Op& op, ir::DType dtype) {
  return MakeKernel(Reduction(op, dtype));
}

}  // namespace eddy::kernels::cpu
