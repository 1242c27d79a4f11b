// The ops conv, conv_input_grad and conv_weight_grad.
#ifndef EDDY_KERNELS_CPU_CONVOLUTION_H_
#define EDDY_KERNELS_CPU_CONVOLUTION_H_

#include <cstdint>
#include <memory>

#include "kernels/device.h"
#include "kernels/sliding_window.h"

namespace eddy::kernels::cpu {

// y = conv(x, w), of which `kind` computes one from the other two. All three are dense, channels-last and not empty.
struct Convolution {
  ir::OpKind kind;
  int64_t batch;
  int64_t groups;
  // The channels of x and of y in one group.
  int64_t inputs;
  int64_t outputs;
  SlidingWindow space;
  char* x;
  char* w;
  char* y;
};

// The kernel does not take the half types.
std::unique_ptr<Kernel> NewConvolutionKernel(const ir::Op& op);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_CONVOLUTION_H_
