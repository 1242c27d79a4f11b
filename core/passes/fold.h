// Ops whose results are known without running them.
#ifndef EDDY_CORE_PASSES_FOLD_H_
#define EDDY_CORE_PASSES_FOLD_H_

#include "core/ir/builder.h"

namespace eddy::passes {

// Returns an earlier value or a new constant that the op's result equals, or else null. It may first have the op use
// simpler operands. Neither a result's bits nor its layout changes, since code that is run again is folded apart.
ir::Value* Fold(ir::Builder& b, ir::Op& op);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_FOLD_H_
