// Removal of ops that a copy of a program has no use for. Dead code is left for Simplify.
#ifndef EDDY_CORE_PASSES_STRIP_H_
#define EDDY_CORE_PASSES_STRIP_H_

#include "absl/functional/function_ref.h"
#include "core/ir/program.h"

namespace eddy::passes {

// Replaces each chosen `custom_gradient` by its outputs, and each chosen `checkpoint` by its region's ops.
void StripGradientRules(ir::Program& program, absl::FunctionRef<bool(const ir::Op&)> chosen);

// For code that is to run a second time. Rules keep their effects, since those have not happened yet.
void StripEffects(ir::Region& region);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_STRIP_H_
