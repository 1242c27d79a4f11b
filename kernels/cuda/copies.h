// Copies between views, on which the interpreter and most kernels rely.
#ifndef EDDY_KERNELS_CUDA_COPIES_H_
#define EDDY_KERNELS_CUDA_COPIES_H_

#include "absl/status/status.h"
#include "kernels/cuda/modules.h"
#include "kernels/tensor.h"

namespace eddy::kernels::cuda {

class CudaStream;

// Thread-safe. The two tensors are as for Stream::Copy.
class Copies {
 public:
  explicit Copies(Modules& modules);

  // The dtypes may differ, as for the op `cast`.
  absl::Status Copy(CudaStream& stream, const Tensor& source, const Tensor& target) const;
  absl::Status Add(CudaStream& stream, const Tensor& source, const Tensor& target) const;

 private:
  ModuleFamily casts_, additions_, transpositions_;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_COPIES_H_
