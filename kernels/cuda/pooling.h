// Pooling and its transposes.
#ifndef EDDY_KERNELS_CUDA_POOLING_H_
#define EDDY_KERNELS_CUDA_POOLING_H_

#include <memory>

#include "kernels/cuda/modules.h"
#include "kernels/device.h"

namespace eddy::kernels::cuda {

std::unique_ptr<Kernel> NewPoolingKernel(const ir::Op& op, Modules& modules);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_POOLING_H_
