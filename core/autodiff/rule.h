// The gradient rules of ops without regions.
#ifndef EDDY_CORE_AUTODIFF_RULE_H_
#define EDDY_CORE_AUTODIFF_RULE_H_

#include "absl/functional/function_ref.h"
#include "core/autodiff/gradients.h"
#include "core/autodiff/tape.h"
#include "core/ir/builder.h"

namespace eddy::autodiff {

// What a rule works with: it passes `g`, the gradient of one result of `op`, on to the operands. It writes ordinary IR,
// which may broadcast and use composites. It asks for a forward value only when it needs it, since that gets it saved.
class Rule {
 public:
  Rule(ir::Builder builder, ir::Op& op, int result, ir::Value* g, Gradients& gradients, Tape& tape)
      : b(builder), op(op), result(result), g(g), gradients_(gradients), tape_(tape) {}

  // Forward's operands and result.
  ir::Value* In(int operand) { return tape_.Fetch(op.operands[operand]); }
  ir::Values InFrom(int first, int end = -1);
  ir::Value* Out(int index = 0) { return tape_.Fetch(op.results[index]); }
  // An operand's sizes from the axis `first` on, without its elements.
  ir::Values Sizes(int operand, int first = 0);
  ir::Value* Size(int operand, int axis) { return tape_.Size(op.operands[operand], axis); }
  const ir::Type& type(int operand) const { return op.operands[operand]->type; }
  // Something that forward computes for the rule's sake, just before the op.
  ir::Value* FromForward(absl::FunctionRef<ir::Value*(ir::Builder&)> compute);

  // A scalar of the gradient's dtype.
  ir::Value* Number(double value) { return b.Scalar(g, value); }

  // Adds to an operand's gradient. `term` is called only if the operand needs one.
  void Give(int operand, absl::FunctionRef<ir::Value*()> term);
  void GiveIfPresent(int operand, absl::FunctionRef<Gradient()> term);
  // The same for a term that touches only a part: `add` takes the gradient so far, and returns it with the term added.
  void Update(int operand, absl::FunctionRef<ir::Value*(ir::Value*)> add);

  ir::Builder b;
  ir::Op& op;
  const int result;
  ir::Value* const g;

 private:
  Gradients& gradients_;
  Tape& tape_;
};

// Each family applies its rule for the op, and returns whether it has one.
bool ApplyElementwiseRule(Rule& r);
bool ApplyReductionRule(Rule& r);
bool ApplyLinearRule(Rule& r);
bool ApplyArrayRule(Rule& r);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_RULE_H_
