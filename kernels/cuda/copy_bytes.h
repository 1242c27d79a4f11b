// The kernel that copies runs of bytes.
#ifndef EDDY_KERNELS_CUDA_COPY_BYTES_H_
#define EDDY_KERNELS_CUDA_COPY_BYTES_H_

#include "absl/types/span.h"
#include "kernels/cuda/batch.h"
#include "kernels/cuda/code/arguments.cuh"

namespace eddy::kernels::cuda {

using ByteCopy = code::CopyBytesArguments::Span;

inline Source CopyBytesSource() { return {"copy", "CopyBytes"}; }

// `module` is of that source. The copies must not overlap each other, and each must be under 4 GB.
void AddCopies(const Module& module, absl::Span<const ByteCopy> copies, Batch& batch);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_COPY_BYTES_H_
