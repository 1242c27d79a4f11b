#include "kernels/cpu/half_precision.h"

#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/ir/error.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/layout.h"

namespace eddy::kernels::cpu {
namespace {

// Keeps the order of the axes, and a broadcast axis stays one.
absl::StatusOr<Tensor> Converted(CpuStream& stream, const Tensor& tensor, ir::DType dtype) {
  const Tensor distinct = WithoutRepeats(tensor);
  Tensor converted = {.dtype = dtype, .shape = distinct.shape};
  EDDY_RETURN_IF_ERROR(Allocate(stream, converted, OrderOf(distinct)));
  EDDY_RETURN_IF_ERROR(Map(stream, CastOp(tensor.dtype, dtype), {&distinct}, converted));
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] != distinct.shape[axis]) converted.strides[axis] = 0;
  }
  converted.shape = tensor.shape;
  return converted;
}

absl::Status RunThroughF32(const Kernel& in_f32, CpuStream& stream, const Launch& launch) {
  absl::InlinedVector<Tensor, 2> widened(launch.operands.size());
  absl::InlinedVector<const Tensor*, 2> operands;
  for (size_t i = 0; i < widened.size(); ++i) {
    EDDY_ASSIGN_OR_RETURN(widened[i], Converted(stream, *launch.operands[i], ir::DType::kF32));
    operands.push_back(&widened[i]);
  }
  Tensor& result = launch.results[0];
  if (!ir::IsHalf(result.dtype)) return in_f32.Run(stream, {.operands = operands, .results = launch.results});
  Tensor wide = {.dtype = ir::DType::kF32, .shape = result.shape};
  EDDY_RETURN_IF_ERROR(in_f32.Run(stream, {.operands = operands, .results = {&wide, 1}}));
  widened.clear();
  EDDY_ASSIGN_OR_RETURN(result, Converted(stream, wide, result.dtype));
  return absl::OkStatus();
}

}  // namespace

std::unique_ptr<Kernel> ThroughF32(std::unique_ptr<Kernel> in_f32) {
  return MakeKernel([in_f32 = std::move(in_f32)](CpuStream& stream, const Launch& launch) {
    return RunThroughF32(*in_f32, stream, launch);
  });
}

}  // namespace eddy::kernels::cpu
