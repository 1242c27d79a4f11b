// Gathers and scatters. A scatter sorts its positions and uses no atomics, so it gives the CPU's bits.
#ifndef EDDY_KERNELS_CUDA_INDEXING_H_
#define EDDY_KERNELS_CUDA_INDEXING_H_

#include <memory>

#include "kernels/cuda/modules.h"
#include "kernels/device.h"

namespace eddy::kernels::cuda {

std::unique_ptr<Kernel> NewGatherKernel(const ir::Op& op, Modules& modules);
std::unique_ptr<Kernel> NewScatterKernel(const ir::Op& op, Modules& modules);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_INDEXING_H_
