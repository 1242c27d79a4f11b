// The ops sum, prod, max, min and sum_to.
#ifndef EDDY_KERNELS_CPU_REDUCTION_H_
#define EDDY_KERNELS_CPU_REDUCTION_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/folds.h"

namespace eddy::kernels::cpu {

// `dtype` is not a half type.
std::unique_ptr<Kernel> NewReductionKernel(const ir::Op& op, ir::DType dtype);

// Makes `count` elements of a tensor, from this position in row-major order, and returns where they are: in `room`, or
// elsewhere. Several threads may call it at once, and each element is asked for once.
using ElementSource = absl::FunctionRef<const void*(int64_t first, int64_t count, void* room)>;

// As the kernel with these `folds` would reduce the last axes of a row-major tensor of `size` elements that is not
// small. Making one costs `cost`. `result` is as in a Launch.
absl::Status ReduceRows(CpuStream& stream, const Folds& folds, int64_t size, ElementSource source, int64_t cost,
                        Tensor& result);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_REDUCTION_H_
