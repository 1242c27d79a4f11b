// Max and average pooling, and their transposes.
#ifndef EDDY_KERNELS_CPU_POOLING_H_
#define EDDY_KERNELS_CPU_POOLING_H_

#include <memory>

#include "kernels/device.h"

namespace eddy::kernels::cpu {

// The kernel does not take the half types.
std::unique_ptr<Kernel> NewPoolingKernel(const ir::Op& op);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_POOLING_H_
