// Writes the LLVM IR of fused ops and of loops. It has the bits of the precompiled kernels, except for those of a NaN.
#ifndef EDDY_KERNELS_CPU_JIT_SOURCE_H_
#define EDDY_KERNELS_CPU_JIT_SOURCE_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/ir/program.h"
#include "kernels/cpu/jit/linker.h"
#include "kernels/routine.h"

namespace eddy::kernels::cpu {

// Whether there is inline code for an elementwise op. The others are left to the precompiled kernels.
bool IsInlined(const ir::Op& op);

// Some inlined ops of a fused region, in order.
struct RowCode {
  struct Input {
    const ir::Value* value;
    bool may_repeat;
  };

  std::vector<Input> inputs;
  std::vector<const ir::Op*> ops;
  std::vector<const ir::Value*> outputs;
};

// A function for each: void(const RowInput* inputs, char* const* outputs, int64_t count). An output may be an input.
Source RowSource(absl::Span<const RowCode> rows);

// What compiled code needs in order to agree with the precompiled kernels.
struct Precompiled {
  // The address of the RowFunction that gives the interpreter's bits for an elementwise op, on no half type.
  intptr_t (*row)(const ir::Op& op);
  // Whether each term of a product is added without being rounded first.
  bool fuses_terms;
};

// One RoutineFunction.
Source RoutineSource(absl::Span<const Step> steps, const Precompiled& precompiled);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_JIT_SOURCE_H_
