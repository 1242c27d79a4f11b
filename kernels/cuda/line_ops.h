// The ops along one axis: scans and sorts.
#ifndef EDDY_KERNELS_CUDA_LINE_OPS_H_
#define EDDY_KERNELS_CUDA_LINE_OPS_H_

#include <memory>

#include "kernels/cuda/cuda_stream.h"

namespace eddy::kernels::cuda {

std::unique_ptr<Kernel> NewScanKernel(const ir::Op& op, Modules& modules);
std::unique_ptr<Kernel> NewTopKKernel(const ir::Op& op, Modules& modules);

// A stable sort of one dtype. Thread-safe.
class Sorter {
 public:
  Sorter(Modules& modules, ir::DType dtype);

  // Both tensors are [outer, along, inner]. `positions` gets the first of those that sort each line.
  absl::Status Sort(CudaStream& stream, const Tensor& x, bool descending, const Tensor& positions) const;

 private:
  enum Variant { kSortRuns, kMergeRuns, kVariants };
  const ModuleFamily modules_;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_LINE_OPS_H_
