// Attention and its gradient as one op each, which keep no scores.
#ifndef EDDY_KERNELS_CUDA_ATTENTION_H_
#define EDDY_KERNELS_CUDA_ATTENTION_H_

#include <memory>

#include "kernels/cuda/cudnn_attention.h"
#include "kernels/cuda/modules.h"
#include "kernels/device.h"

namespace eddy::kernels::cuda {

// Whether the op is attention or its gradient, with types that suit cuDNN.
bool IsFusedAttention(const ir::Op& op, const Gpu& gpu);

// For such an op. `cudnn` must outlive the kernel.
std::unique_ptr<Kernel> NewAttentionKernel(const ir::Op& op, Modules& modules, const CudnnAttention& cudnn);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_ATTENTION_H_
