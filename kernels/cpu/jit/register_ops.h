// Writes ops on small tensors, each of which is one vector in row-major order.
#ifndef EDDY_KERNELS_CPU_JIT_REGISTER_OPS_H_
#define EDDY_KERNELS_CPU_JIT_REGISTER_OPS_H_

#include <string>
#include <string_view>
#include <vector>

#include "kernels/cpu/jit/emitter.h"
#include "kernels/cpu/jit/source.h"

namespace eddy::kernels::cpu {

// The function's entry block must have these lines.
inline constexpr std::string_view kRegisterOpsScratch =
    "%scratch = alloca [2048 x i8], align 64\n%rows = alloca [6 x i64]";

// For an op that RunsInRegisters. The code leaves for the label `failed` where the op fails.
std::vector<Operand> WriteRegisterOp(Emitter& e, const Precompiled& precompiled, const ir::Op& op,
                                     const std::vector<Operand>& in, const std::string& failed);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_JIT_REGISTER_OPS_H_
