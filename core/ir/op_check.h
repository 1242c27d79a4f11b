// The constraints on an op that do not depend on sizes.
#ifndef EDDY_CORE_IR_OP_CHECK_H_
#define EDDY_CORE_IR_OP_CHECK_H_

#include "absl/status/status.h"
#include "core/ir/program.h"

namespace eddy::ir {

// Checks the number, dtypes and ranks of the operands, the number of regions, and the attributes. Fills in the
// attributes' defaults, and makes axes count from the front. The operands must have their types.
absl::Status CheckAndComplete(Op& op);

// The dtype that the op computes on, for an op that has passed the check.
DType OpDType(const Op& op);

// The position of the operand that an op puts into an array.
inline int ElementOperand(const Op& op) {
  return op.kind == OpKind::kArrayWrite || op.kind == OpKind::kArrayAdd ? 2 : 1;
}

// The axes that an op with the rule kReduce removes.
Ints ReducedAxes(const Op& op);

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_OP_CHECK_H_
