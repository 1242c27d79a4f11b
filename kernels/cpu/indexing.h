// The ops gather, scatter and scatter_add.
#ifndef EDDY_KERNELS_CPU_INDEXING_H_
#define EDDY_KERNELS_CPU_INDEXING_H_

#include <memory>

#include "kernels/device.h"

namespace eddy::kernels::cpu {

std::unique_ptr<Kernel> NewGatherKernel(const ir::Op& op);
std::unique_ptr<Kernel> NewScatterKernel(const ir::Op& op);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_INDEXING_H_
