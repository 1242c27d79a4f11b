// Copies ops from one program into another. The cost is that of what is copied, however large its program is.
#ifndef EDDY_CORE_IR_COPIER_H_
#define EDDY_CORE_IR_COPIER_H_

#include <memory>

#include "core/ir/builder.h"
#include "core/ir/program.h"

namespace eddy::ir {

// Into an empty program that has all the source's symbols.
void CopyBody(const Program& source, Program& target);

// A region of some op as a program of its own. Its inputs are the region's arguments, and then what the op captures,
// apart from scalar constants; `captures` is set to those. Sizes that are equal in the source stay so.
std::unique_ptr<Program> Outline(const Region& region, Values& captures);

// Gives `program` inputs with the types of `models`, in which equal sizes stay so.
Values AddInputsLike(Program& program, const Values& models);

// Writes the ops of `callee`, and returns its outputs.
Values Inline(Builder& b, const Program& callee, const Values& inputs);

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_COPIER_H_
