// Tells the results of the user's ops, and of their gradients, from the steps that those were expanded into.
#ifndef EDDY_CORE_PASSES_SHOWN_VALUES_H_
#define EDDY_CORE_PASSES_SHOWN_VALUES_H_

#include <vector>

#include "core/ir/program.h"

namespace eddy::passes {

// Whether a lowered op makes new floating-point numbers, rather than moving or choosing among those that it is given.
bool Computes(const ir::Op& op);

// Whether it adds to some elements of its first operand, and costs only as much as those.
inline bool IsUpdate(const ir::Op& op) {
  return op.kind == ir::OpKind::kSliceAdd || op.kind == ir::OpKind::kScatterAdd;
}

// By id, whether a value's numbers get out of the composite or the gradient rule that computes them.
std::vector<bool> ShownValues(const ir::Program& program);

// The floating-point operands of the user's op that this one is, or is a step of.
ir::Values UsersOperands(const ir::Op& op);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_SHOWN_VALUES_H_
