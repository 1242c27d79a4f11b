// Convolution and its two transposes.
#ifndef EDDY_KERNELS_CUDA_CONVOLUTION_H_
#define EDDY_KERNELS_CUDA_CONVOLUTION_H_

#include <memory>

#include "kernels/cuda/modules.h"
#include "kernels/device.h"

namespace eddy::kernels::cuda {

std::unique_ptr<Kernel> NewConvolutionKernel(const ir::Op& op, Modules& modules);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_CONVOLUTION_H_
