// Runs the kernels that have no code for the half types.
#ifndef EDDY_KERNELS_CPU_HALF_PRECISION_H_
#define EDDY_KERNELS_CPU_HALF_PRECISION_H_

#include <memory>

#include "kernels/device.h"

namespace eddy::kernels::cpu {

// A kernel that converts half operands to f32, launches `in_f32`, and rounds a half result once.
std::unique_ptr<Kernel> ThroughF32(std::unique_ptr<Kernel> in_f32);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_HALF_PRECISION_H_
