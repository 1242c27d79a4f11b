// Elementwise ops, iota, and the fused groups that end in no reduction.
#ifndef EDDY_KERNELS_CUDA_MAP_H_
#define EDDY_KERNELS_CUDA_MAP_H_

#include <forward_list>
#include <memory>

#include "kernels/cuda/layout.h"

namespace eddy::kernels::cuda {

std::unique_ptr<Kernel> NewMapKernel(const ir::Op& op, Modules& modules);

// `module` is a Map of that width, for the space's variant.
absl::Status LaunchMap(CudaStream& stream, const Module& module, const Space& space, int width,
                       const code::ErrorSite& errors = {});

// The tensors of an elementwise launch.
class MapTensors {
 public:
  // It copies those that are large and transposed.
  absl::Status AddOperands(CudaStream& stream, const Launch& launch);
  // Gives it a buffer, which may be an operand's.
  absl::Status AddResult(CudaStream& stream, const Launch& launch, Tensor& result);
  void AddView(Tensor view) { all_.push_back(&held_.emplace_front(std::move(view))); }

  const Tensors& all() const { return all_; }

 private:
  Tensors all_;
  std::forward_list<Tensor> held_;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_MAP_H_
