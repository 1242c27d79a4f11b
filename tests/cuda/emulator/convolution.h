// The arithmetic of a 2-D convolution and its two gradients.
#ifndef EDDY_TESTS_CUDA_EMULATOR_CONVOLUTION_H_
#define EDDY_TESTS_CUDA_EMULATOR_CONVOLUTION_H_

#include <array>
#include <vector>

#include "tests/cuda/emulator/cudnn_handle.h"

namespace eddy::emulator {

struct ConvolutionSettings {
  std::array<int64_t, 2> padding = {}, stride = {}, dilation = {};  // Height, then width.
  bool flipped = false;
  int64_t groups = 1;
  cudnnDataType_t compute = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

// Indexes a convolution's tensors, and names the pass that computes that one from the other two.
enum Role { kX, kW, kY };

struct Convolution {
  ConvolutionSettings settings;
  std::array<Tensor, 3> tensors;
  Role result;
};

// The result's elements. Those of the other two tensors are first rounded to `precision`.
std::vector<double> Convolve(const Convolution& convolution, const std::array<const void*, 3>& data, Element precision);

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_CONVOLUTION_H_
