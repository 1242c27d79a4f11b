#include "kernels/cpu/indexing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "absl/hash/hash.h"
#include "core/ir/error.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/loop_nest.h"
#include "kernels/element_functions.h"

namespace eddy::kernels::cpu {
namespace {

using Indices = absl::Span<const Tensor* const>;

// The elements that one call of a MoveFunction takes at most.
constexpr int64_t kTile = 8192;
constexpr int64_t kPositionCost = 16;

// The offset in x of each position that the indices name, in row-major order.
class Offsets {
 public:
  // Of several indices out of range, it is the first in the first tensor that is reported.
  absl::Status Compute(CpuStream& stream, const Tensor& x, int axis, Indices indices) {
    count_ = indices[0]->size();
    if (count_ > std::ssize(few_)) {
      EDDY_ASSIGN_OR_RETURN(many_, stream.AllocateBytes(count_ * int64_t{sizeof(int64_t)}));
    }
    int64_t* offsets = many_ ? static_cast<int64_t*>(many_.address()) : few_.data();
    Worker worker(0, &stream.control());
    for (int n = 0; n < std::ssize(indices); ++n, ++axis) {
      const Tensor& index = *indices[n];
      const int64_t size = x.shape[axis], stride = x.strides[axis];
      const int64_t* positions = Data<int64_t>(index);
      LoopNest nest;
      for (int i = index.rank() - 1; i >= 0; --i) nest.Coalesce({index.shape[i], {index.strides[i]}});
      const Loop inner = nest.Take(0);
      Cursor at(nest, 0);
      for (int64_t done = 0; done < count_; at.Next()) {
        for (int64_t i = 0; i < inner.size; ++i, ++done) {
          if (!worker.Spend(kPositionCost)) return stream.control().Poll();
          const int64_t position = positions[at.offset(0) + i * inner.strides[0]];
          if (position < -size || position >= size) return IndexOutOfRange(position, axis, size);
          offsets[done] = (n == 0 ? 0 : offsets[done]) + (position < 0 ? position + size : position) * stride;
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Span<const int64_t> span() const {
    return {many_ ? static_cast<const int64_t*>(many_.address()) : few_.data(), static_cast<size_t>(count_)};
  }

 private:
  int64_t count_ = 0;
  std::array<int64_t, 64> few_;
  Buffer many_;
};

// Pairs indexed[offsets[p] + i * step] with packed[p * pitch + i], for p below `positions` and i below `length`.
struct Move {
  char* indexed;
  const int64_t* offsets;
  int64_t positions;
  int64_t length;
  int64_t step;
  char* packed;
  int64_t pitch;
};
using MoveFunction = void (*)(const Move& move);

template <int64_t kWidth, bool kGathers>
void CopyElements(const Move& move) {
  const auto [indexed, offsets, positions, length, step, packed, pitch] = move;
  const auto copy = [](char* in_x, char* in_packed, size_t bytes) {
    std::memcpy(kGathers ? in_packed : in_x, kGathers ? in_x : in_packed, bytes);
  };
  for (int64_t p = 0; p < positions; ++p) {
    char* in_x = indexed + offsets[p] * kWidth;
    char* in_packed = packed + p * pitch * kWidth;
    if (step == 1 && length > 4) {
      copy(in_x, in_packed, length * kWidth);
    } else {
      for (int64_t i = 0; i < length; ++i) copy(in_x + i * step * kWidth, in_packed + i * kWidth, kWidth);
    }
  }
}

template <bool kGathers>
MoveFunction CopyFunction(ir::DType dtype) {
  return ir::VisitDType(dtype, []<typename T>() { return &CopyElements<sizeof(T), kGathers>; });
}

template <typename T>
void AddElements(const Move& move) {
  const auto [indexed, offsets, positions, length, step, packed, pitch] = move;
  for (int64_t p = 0; p < positions; ++p) {
    T* x = reinterpret_cast<T*>(indexed) + offsets[p];
    const T* updates = reinterpret_cast<const T*>(packed) + p * pitch;
    for (int64_t i = 0; i < length; ++i) x[i * step] = static_cast<T>(Wrapping(x[i * step]) + Wrapping(updates[i]));
  }
}

template <typename T>
void KeepGreatest(const Move& move) {
  const auto [indexed, offsets, positions, length, step, packed, pitch] = move;
  for (int64_t p = 0; p < positions; ++p) {
    T* x = reinterpret_cast<T*>(indexed) + offsets[p];
    const T* updates = reinterpret_cast<const T*>(packed) + p * pitch;
    for (int64_t i = 0; i < length; ++i) {
      const auto update = static_cast<ir::Computed<T>>(updates[i]);
      if (update > static_cast<ir::Computed<T>>(x[i * step]) || update != update) x[i * step] = updates[i];
    }
  }
}

MoveFunction ScatterFunction(ir::OpKind kind, ir::DType dtype) {
  if (kind == ir::OpKind::kScatter) return CopyFunction<false>(dtype);
  return ir::VisitDType(dtype, [&]<typename T>() -> MoveFunction {
    if (kind == ir::OpKind::kScatterMax) return KeepGreatest<T>;
    if constexpr (Number<T> && std::is_same_v<T, ir::Computed<T>>) return AddElements<T>;
    return nullptr;
  });
}

// Some positions on the `axes` axes of x that start at `axis`.
struct Places {
  const Tensor& x;
  int axis;
  int axes;
  absl::Span<const int64_t> offsets;
};

// Moves elements between the places and `packed`, which is row-major and not empty. With `in_order`, one thread takes
// all the positions for an element, from the first to the last.
absl::Status MoveIndexed(CpuStream& stream, const Places& places, const Tensor& packed, MoveFunction function,
                         bool in_order) {
  const auto& [x, axis, axes, offsets] = places;
  LoopNest others;
  for (int i = x.rank() - 1; i >= axis + axes; --i) {
    others.Coalesce({x.shape[i], {x.strides[i], others.size()}});
  }
  const int64_t pitch = others.size(), positions = std::ssize(offsets);
  const Loop columns = others.Take(0);
  const int64_t tile_columns = std::min(columns.size, kTile);
  const int64_t tile_positions = std::min(positions, kTile / tile_columns);
  const int64_t span = in_order ? positions : tile_positions;

  LoopNest tiles;
  tiles.Wrap(Tiled(columns, tile_columns));
  tiles.Wrap({CeilDiv(positions, span), {}});
  for (int level = 0; level < others.depth(); ++level) tiles.Wrap(others[level]);
  for (int64_t i = axis - 1, stride = pitch * positions; i >= 0; stride *= x.shape[i--]) {
    if (x.shape[i] > 1) tiles.Wrap({x.shape[i], {x.strides[i], stride}});
  }
  const int64_t width = ir::ByteWidth(x.dtype);
  const int64_t position_cost = kPositionCost + tile_columns * (columns.strides[0] == 1 ? 1 : 16);
  const double cost = static_cast<double>(span) * static_cast<double>(position_cost);
  return stream.ForEach(tiles.size(), cost, [&](int64_t begin, int64_t end, Worker& worker) {
    for (Cursor at(tiles, begin); begin < end; ++begin, at.Next()) {
      const int64_t first = at.index(1) * span, last = std::min(positions, first + span);
      for (int64_t p = first; p < last && worker.Spend(tile_positions * position_cost); p += tile_positions) {
        function({.indexed = Data(x) + at.offset(0) * width,
                  .offsets = offsets.data() + p,
                  .positions = std::min(tile_positions, last - p),
                  .length = std::min(tile_columns, columns.size - at.index(0) * tile_columns),
                  .step = columns.strides[0],
                  .packed = Data(packed) + (at.offset(1) + p * pitch) * width,
                  .pitch = pitch});
      }
    }
  });
}

// Lists the distinct offsets, and gives each offset its number in that list, times `pitch`.
absl::StatusOr<int64_t> NumberOffsets(CpuStream& stream, absl::Span<const int64_t> offsets, int64_t pitch,
                                      int64_t* distinct, int64_t* numbers) {
  // A hash table of our own, since its memory must be charged.
  const int bits = static_cast<int>(std::bit_width(offsets.size())) + 1;
  Tensor table = {.dtype = ir::DType::kI64, .shape = {int64_t{1} << bits}};
  EDDY_RETURN_IF_ERROR(stream.Allocate(table));
  EDDY_RETURN_IF_ERROR(Fill(stream, table, Scalar::Of(int64_t{-1})));
  int64_t* const slots = Data<int64_t>(table);
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  Worker worker(0, &stream.control());
  int64_t count = 0;
  for (int64_t offset : offsets) {
    uint64_t slot = absl::HashOf(offset);
    for (;; ++slot) {
      if (!worker.Spend(kPositionCost * 8)) return stream.control().Poll();
      if (slots[slot & mask] < 0) distinct[slots[slot & mask] = count++] = offset;
      if (distinct[slots[slot & mask]] == offset) break;
    }
    *numbers++ = slots[slot & mask] * pitch;
  }
  return count;
}

// Takes out the places that are named, adds to them in f32, and puts them back, so that each is rounded only once.
absl::Status AddToHalves(CpuStream& stream, const Places& places, const Tensor& updates) {
  const auto& [x, axis, axes, offsets] = places;
  EDDY_ASSIGN_OR_RETURN(const Buffer scratch, stream.AllocateBytes(2 * std::ssize(offsets) * int64_t{sizeof(int64_t)}));
  int64_t* const distinct = static_cast<int64_t*>(scratch.address());
  int64_t* const numbers = distinct + offsets.size();
  const int64_t pitch = ir::ElementCount(absl::MakeSpan(x.shape).subspan(axis + axes));
  EDDY_ASSIGN_OR_RETURN(const int64_t count, NumberOffsets(stream, offsets, pitch, distinct, numbers));

  const ir::Shape shape = {ir::ElementCount(absl::MakeSpan(x.shape).first(axis)), count, pitch};
  Tensor taken = {.dtype = x.dtype, .shape = shape}, sums = {.dtype = ir::DType::kF32, .shape = shape};
  Tensor addends = {.dtype = ir::DType::kF32, .shape = updates.shape};
  for (Tensor* tensor : {&taken, &sums, &addends}) EDDY_RETURN_IF_ERROR(stream.Allocate(*tensor));
  const Places named = {x, axis, axes, {distinct, static_cast<size_t>(count)}};
  EDDY_RETURN_IF_ERROR(MoveIndexed(stream, named, taken, CopyFunction<true>(x.dtype), false));
  EDDY_RETURN_IF_ERROR(Map(stream, CastOp(x.dtype, sums.dtype), {&taken}, sums));
  EDDY_RETURN_IF_ERROR(Map(stream, CastOp(x.dtype, sums.dtype), {&updates}, addends));
  EDDY_RETURN_IF_ERROR(MoveIndexed(stream, {sums, 1, 1, {numbers, offsets.size()}}, addends, AddElements<float>, true));
  EDDY_RETURN_IF_ERROR(Map(stream, CastOp(sums.dtype, x.dtype), {&sums}, taken));
  return MoveIndexed(stream, named, taken, CopyFunction<false>(x.dtype), false);
}

absl::Status RunGather(int axis, CpuStream& stream, const Launch& launch) {
  const Tensor& x = *launch.operands[0];
  const Indices indices = launch.operands.subspan(1);
  Tensor& result = launch.results[0];
  EDDY_RETURN_IF_ERROR(stream.Allocate(result));
  Offsets offsets;
  EDDY_RETURN_IF_ERROR(offsets.Compute(stream, x, axis, indices));
  const Places places = {x, axis, static_cast<int>(indices.size()), offsets.span()};
  return MoveIndexed(stream, places, result, CopyFunction<true>(x.dtype), false);
}

absl::Status RunScatter(int axis, ir::OpKind kind, CpuStream& stream, const Launch& launch) {
  const Tensor& x = *launch.operands[0];
  const Tensor& updates = *launch.operands[1];
  const Indices indices = launch.operands.subspan(2);
  Tensor& result = launch.results[0];
  result.strides = x.IsDense() ? x.strides : RowMajorStrides(x.shape);
  if (!Reuse(launch, 0, result)) {
    EDDY_ASSIGN_OR_RETURN(result.buffer, stream.AllocateBytes(result.bytes()));
    result.offset = 0;
    EDDY_RETURN_IF_ERROR(stream.Copy(x, result));
  }
  if (updates.size() == 0) return absl::OkStatus();
  Offsets offsets;
  EDDY_RETURN_IF_ERROR(offsets.Compute(stream, result, axis, indices));
  const Places places = {result, axis, static_cast<int>(indices.size()), offsets.span()};
  if (kind == ir::OpKind::kScatterAdd && ir::IsHalf(x.dtype)) return AddToHalves(stream, places, updates);
  const MoveFunction function = ScatterFunction(kind, x.dtype);
  if (updates.IsRowMajor()) return MoveIndexed(stream, places, updates, function, true);
  EDDY_ASSIGN_OR_RETURN(const Tensor packed, InOrder(stream, updates, RowMajorOrder(updates.rank())));
  return MoveIndexed(stream, places, packed, function, true);
}

}  // namespace

std::unique_ptr<Kernel> NewGatherKernel(const ir::Op& op) {
  return MakeKernel(
      [axis = op.axis()](CpuStream& stream, const Launch& launch) { return RunGather(axis, stream, launch); });
}

std::unique_ptr<Kernel> NewScatterKernel(const ir::Op& op) {
  return MakeKernel([axis = op.axis(), kind = op.kind](CpuStream& stream, const Launch& launch) {
    return RunScatter(axis, kind, stream, launch);
  });
}

}  // namespace eddy::kernels::cpu
