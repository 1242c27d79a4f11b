// Matrix products by cuBLASLt.
#ifndef EDDY_KERNELS_CUDA_CUBLAS_H_
#define EDDY_KERNELS_CUDA_CUBLAS_H_

#include "absl/status/statusor.h"
#include "kernels/cuda/cuda_stream.h"

namespace eddy::kernels::cuda {

// Writes a @ b to `c`, or adds it. All are [batch, rows, columns] of floats, and not empty; `c` is row-major and
// aligned, and its batch is at most kMostAlongGridAxis. Returns false if the library has no code for them.
absl::StatusOr<bool> MultiplyWithCublas(CudaStream& stream, const Tensor& a, const Tensor& b, const Tensor& c,
                                        bool adds);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_CUBLAS_H_
