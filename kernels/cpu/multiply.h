// Matrix products of any size, shared among threads.
#ifndef EDDY_KERNELS_CPU_MULTIPLY_H_
#define EDDY_KERNELS_CPU_MULTIPLY_H_

#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/loop_nest.h"
#include "kernels/cpu/product_tile.h"

namespace eddy::kernels::cpu {

// Computes `product` at each place in `batch`, whose strides are those of a, b and c. `dtype` is not a half type.
absl::Status Multiply(CpuStream& stream, ir::DType dtype, Product product, const LoopNest& batch);

// The same without oneDNN, and with `thin` as it is given. With at most kTermsPerStep terms, an element's bits then
// depend on no other row or column.
inline constexpr int64_t kTermsPerStep = 2048;
absl::Status MultiplyInTiles(CpuStream& stream, ir::DType dtype, const Product& product, const LoopNest& batch);

// The first reads only the sizes.
bool IsLargeEnoughForOneDnn(const Product& product);
bool SuitsOneDnn(const Product& product);

// Of the last two axes, with 0 for one of size 1.
MatrixStrides MatrixStridesOf(const Tensor& tensor);
// c = a b, for the first matrix of each. `c` is row-major.
Product ProductOf(const Tensor& a, const Tensor& b, const Tensor& c);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_MULTIPLY_H_
