// The ops that take each line along one axis in order: scans, argmax, argmin and top_k_indices.
#ifndef EDDY_KERNELS_CPU_LINE_OPS_H_
#define EDDY_KERNELS_CPU_LINE_OPS_H_

#include <memory>

#include "kernels/device.h"

namespace eddy::kernels::cpu {

// These kernels do not take the half types.
std::unique_ptr<Kernel> NewScanKernel(const ir::Op& op);
std::unique_ptr<Kernel> NewArgExtremeKernel(const ir::Op& op);
std::unique_ptr<Kernel> NewTopKKernel(const ir::Op& op);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_LINE_OPS_H_
