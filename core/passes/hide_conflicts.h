// Makes a program that passes have changed fit to be submitted again.
#ifndef EDDY_CORE_PASSES_HIDE_CONFLICTS_H_
#define EDDY_CORE_PASSES_HIDE_CONFLICTS_H_

#include "absl/status/status.h"
#include "core/ir/program.h"

namespace eddy::passes {

// Folding may show that sizes conflict in code that never runs, which ir::Verify would refuse. This has each such op
// take its sizes and tensors through computations that inference does not follow, so it fails only if it is run.
absl::Status HideConflicts(ir::Program& program);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_HIDE_CONFLICTS_H_
