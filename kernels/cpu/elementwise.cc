#include "kernels/cpu/elementwise.h"

#include "core/ir/error.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/tiled_map.h"
#include "kernels/element_functions.h"

namespace eddy::kernels::cpu {
namespace {

using Inputs = absl::Span<const Tensor* const>;

constexpr int kMaxInputs = 3;
constexpr int64_t kShortestRow = 8;
constexpr int kHalfConversionCost = 48;

int CostOf(ir::OpKind kind, bool vectorised) {
  using enum ir::OpKind;
  if (kind == kFloorDivide || kind == kRemainder) return 256;
  if (kind == kPow || kind == kAtan2) return 48;
  if (kind == kPhilox) return 32;
  const bool transcendental = kind >= kSqrt && kind <= kSigmoid;
  if (vectorised) return transcendental ? 3 : 1;
  return transcendental ? 48 : 2;
}

// Not inlined, since other dtypes would pay for its frame.
[[gnu::noinline]] bool HalfRow(const ElementOp& op, absl::Span<const RowInput> inputs, void* output, bool gives_bools,
                               int64_t length) {
  alignas(64) float wide[2][kStagedTile];
  RowInput widened[2];
  for (size_t i = 0; i < inputs.size(); ++i) {
    op.widen(&inputs[i], wide[i], inputs[i].repeats ? 1 : length);
    widened[i] = {wide[i], inputs[i].repeats};
  }
  if (gives_bools) return op.row(widened, output, length);
  alignas(64) float computed[kStagedTile];
  const RowInput result = {computed, false};
  return op.row(widened, computed, length) && op.narrow(&result, output, length);
}

absl::Status MapInTiles(CpuStream& stream, const ElementOp& op, Inputs inputs, const Tensor& target) {
  const auto row = [&](const RowInput* rows, char* const* outputs, int64_t length) {
    if (op.widen == nullptr) return op.row(rows, outputs[0], length);
    return HalfRow(op, {rows, inputs.size()}, outputs[0], target.dtype == ir::DType::kBool, length);
  };
  EDDY_ASSIGN_OR_RETURN(
      const bool accepted,
      TiledMap<kUsualTensors>({&target}, inputs, kShortestRow, op.widen != nullptr).Run(stream, op.cost, row));
  return accepted ? absl::OkStatus() : Rejection(op.kind);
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
  if (one_row) {
    result.SetRowMajorStrides();
  } else {
    result.strides = DenseStrides(result.shape, ResultOrder(launch.operands, result.rank()));
  }
  bool reused = false;
  for (int i = 0; launch.donated >> i != 0 && i < std::ssize(launch.operands) && !reused; ++i) {
    reused = Reuse(launch, i, result);
  }
  if (!reused) {
    EDDY_ASSIGN_OR_RETURN(result.buffer, stream.AllocateBytes(size * ir::ByteWidth(result.dtype)));
    result.offset = 0;
  }
  if (one_row) return op.row(rows, Data(result), size) ? absl::OkStatus() : Rejection(op.kind);
  return MapInTiles(stream, op, launch.operands, result);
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
  return MapInTiles(stream, op, inputs, target);
}

ElementOp ElementOpOf(const ir::Op& op) {
  const ir::DType dtype = op.operands.back()->type.dtype;
  return op.kind == ir::OpKind::kCast ? CastOp(dtype, op.dtype()) : FindElementOp(op.kind, dtype);
}

std::unique_ptr<Kernel> NewElementwiseKernel(const ElementOp& op) {
  return MakeKernel([op](CpuStream& stream, const Launch& launch) { return RunElementwise(op, stream, launch); });
}

std::unique_ptr<Kernel> NewIotaKernel() { return MakeKernel(&RunIota); }

}  // namespace eddy::kernels::cpu
