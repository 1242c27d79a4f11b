// The kernel of `fused`.
#ifndef EDDY_KERNELS_CPU_FUSED_H_
#define EDDY_KERNELS_CPU_FUSED_H_

#include <memory>

#include "kernels/cpu/jit/compiler.h"
#include "kernels/device.h"

namespace eddy::kernels::cpu {

// Its results have the bits and the layouts that the ops would give one by one, whatever their grouping and the tier.
// Code that is run again for a gradient relies on that.
std::unique_ptr<Kernel> NewFusedKernel(const ir::Op& op, Compiler& compiler);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_FUSED_H_
