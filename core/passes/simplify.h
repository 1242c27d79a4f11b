// Removal of control flow that is already decided.
#ifndef EDDY_CORE_PASSES_SIMPLIFY_H_
#define EDDY_CORE_PASSES_SIMPLIFY_H_

#include "absl/status/status.h"
#include "core/ir/program.h"

namespace eddy::passes {

// Folds constant predicates and inlines the branches that they decide; forwards values that a loop or a branch only
// passes on; drops additions to a gradient of zeros; and removes dead code. No result changes, and no error is added.
absl::Status Simplify(ir::Program& program);

// Whether the value is the scalar constant 0, or a broadcast of it.
bool IsZeros(const ir::Value* value);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_SIMPLIFY_H_
