// Matrix products of any size.
#ifndef EDDY_KERNELS_CPU_MATMUL_H_
#define EDDY_KERNELS_CPU_MATMUL_H_

#include <memory>

#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/loop_nest.h"
#include "kernels/cpu/product_tile.h"

namespace eddy::kernels::cpu {

// Computes `product` at each place in `batch`, whose strides are those of a, b and c. `dtype` is not a half type.
absl::Status Multiply(CpuStream& stream, ir::DType dtype, const Product& product, const LoopNest& batch);

std::unique_ptr<Kernel> NewMatMulKernel(const ir::Op& op);
// For f32 or f64.
std::unique_ptr<Kernel> NewMatMulAddKernel(const ir::Op& op);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_MATMUL_H_
