// Reductions. The order of their terms depends on the shape and the dtype alone: not on the layout, and not on whether
// one ends a fused group.
#ifndef EDDY_KERNELS_CUDA_REDUCTION_H_
#define EDDY_KERNELS_CUDA_REDUCTION_H_

#include <memory>

#include "kernels/cuda/modules.h"
#include "kernels/device.h"

namespace eddy::kernels::cuda {

// For sum, prod, max, min, argmax, argmin and sum_to.
std::unique_ptr<Kernel> NewReductionKernel(const ir::Op& op, Modules& modules);
// For a `fused` op that ends in a reduction.
std::unique_ptr<Kernel> NewFusedReductionKernel(const ir::Op& op, Modules& modules);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_REDUCTION_H_
