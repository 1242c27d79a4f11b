// Convolution and average pooling by cuDNN, on row-major [batch, channels, height, width].
#ifndef EDDY_KERNELS_CUDA_CUDNN_H_
#define EDDY_KERNELS_CUDA_CUDNN_H_

#include "absl/status/statusor.h"
#include "kernels/cuda/cuda_stream.h"
#include "kernels/sliding_window.h"

namespace eddy::kernels::cuda {

// The three tensors of a convolution, one of which is to be computed.
struct ConvolutionShapes {
  ir::Shape x, w, y;
};

// Each gives null if the library has no code for the problem. The padding must be the same on both sides.
//
// For conv, conv_input_grad or conv_weight_grad. The call's operands are the op's two, and its result.
absl::StatusOr<LibraryCalls::Call> PlanConvolution(CudaStream& stream, const ir::Op& op, ir::DType dtype,
                                                   const ConvolutionShapes& shapes, const SlidingWindow& window);
// For avg_pool or avg_pool_grad, without dilation. The call's operands are the op's one, and its result.
absl::StatusOr<LibraryCalls::Call> PlanAveragePooling(CudaStream& stream, const ir::Op& op, const ir::Shape& x,
                                                      const ir::Shape& y, const SlidingWindow& window);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_CUDNN_H_
