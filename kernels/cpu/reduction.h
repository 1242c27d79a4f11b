// The ops sum, prod, max, min and sum_to.
#ifndef EDDY_KERNELS_CPU_REDUCTION_H_
#define EDDY_KERNELS_CPU_REDUCTION_H_

#include <memory>

#include "kernels/device.h"

namespace eddy::kernels::cpu {

// `dtype` is not a half type.
std::unique_ptr<Kernel> NewReductionKernel(const ir::Op& op, ir::DType dtype);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_REDUCTION_H_
