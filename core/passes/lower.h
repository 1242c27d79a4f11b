// Brings a program down to what autodiff and the devices know.
#ifndef EDDY_CORE_PASSES_LOWER_H_
#define EDDY_CORE_PASSES_LOWER_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/ir/program.h"

namespace eddy::passes {

// For a verified program without `vjp` and `custom_vjp`. Expands its composite ops, and makes each broadcast explicit
// unless the sizes are proved equal.
//
// Afterwards the operands of an elementwise op have one shape or rank 0, those of a matmul one rank and equal batch
// sizes, and the indices of a gather or scatter one shape.
absl::Status Lower(ir::Program& program);
// The same, but some composite ops stay as they are.
absl::Status Lower(ir::Program& program, absl::FunctionRef<bool(const ir::Op&)> keeps);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_LOWER_H_
