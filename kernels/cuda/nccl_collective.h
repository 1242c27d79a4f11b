// Sums between GPUs, by NCCL.
#ifndef EDDY_KERNELS_CUDA_NCCL_COLLECTIVE_H_
#define EDDY_KERNELS_CUDA_NCCL_COLLECTIVE_H_

#include <memory>
#include <string>

#include "kernels/collective.h"
#include "kernels/cuda/gpu.h"

namespace eddy::kernels::cuda {

// Loads NCCL from `folders`, or from where the system looks.
absl::StatusOr<std::unique_ptr<Collective>> NewNcclCollective(const Gpu& gpu, absl::Span<const std::string> folders);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_NCCL_COLLECTIVE_H_
