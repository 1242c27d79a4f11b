// The kernels of the ops that multiply matrices.
#ifndef EDDY_KERNELS_CPU_MATMUL_H_
#define EDDY_KERNELS_CPU_MATMUL_H_

#include <memory>

#include "kernels/device.h"

namespace eddy::kernels::cpu {

// For matmul and matmul_row, on no half type.
std::unique_ptr<Kernel> NewMatMulKernel(const ir::Op& op);
// For f32 or f64.
std::unique_ptr<Kernel> NewMatMulAddKernel(const ir::Op& op);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_MATMUL_H_
