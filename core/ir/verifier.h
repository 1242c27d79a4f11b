// Type inference and verification.
#ifndef EDDY_CORE_IR_VERIFIER_H_
#define EDDY_CORE_IR_VERIFIER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace eddy::ir {

// Checks a submitted program, whose values are defined before their uses, and gives each value its type. Sizes are
// symbols, propagated to a fixed point round loops. A carried size starts from the initial value's; where that is
// static and the loop's argument is declared without it, it starts as varying.
absl::Status Verify(Program& program);

// The same for a program that a pass has changed. Declared types are ignored, and static sizes that conflict are left
// for the run to report, because a pass may have learned them in code that never runs.
absl::Status Reinfer(Program& program);

// The result types of one op without regions, as Reinfer finds them. Completes the op's attributes.
absl::StatusOr<std::vector<Type>> InferResults(Program& program, Op& op);

// Gives a value its type, with a new symbol for each unknown size of a tensor, and notes what it is as a size.
void AssignType(Program& program, Value& value, Type type);

// A gradient array admits elements of any size, because a slot may have held several in turn.
Type GradientType(Type type);

// The type that covers two types of one kind: kUnknown where their sizes are not the same.
Type Join(Type a, const Type& b);

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_VERIFIER_H_
