// The constraints on sizes, and the shapes of results. The verifier applies them to symbols, and the interpreter to the
// sizes of each call.
#ifndef EDDY_CORE_IR_SHAPE_RULES_H_
#define EDDY_CORE_IR_SHAPE_RULES_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/ir/program.h"

namespace eddy::ir {

// Sets `result` to the shape of the op's tensor result, or of the elements of its array result, with kUnknown for a
// size that does not follow from what is given. `op` has no regions and has passed CheckAndComplete. `operands` has a
// shape for each operand (of the elements, for an array), and `sizes` what the size operands hold, kUnknown standing
// for the constant -1 where the op allows that.
//
// Returns an error where static sizes break a constraint. `result` has the right rank even then.
absl::Status InferShape(const Op& op, absl::Span<const Shape* const> operands, absl::Span<const Dim> sizes,
                        Shape& result);

// Fails unless the size operand `operand` of `op` may hold `size`.
absl::Status CheckSizeOperand(const Op& op, const Value* operand, int64_t size);

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_SHAPE_RULES_H_
