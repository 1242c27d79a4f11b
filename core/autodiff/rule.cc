#include "core/autodiff/rule.h"

namespace eddy::autodiff {

ir::Values Rule::InFrom(int first, int end) {
  ir::Values values;
  for (int i = first; i < (end < 0 ? std::ssize(op.operands) : end); ++i) values.push_back(In(i));
  return values;
}

ir::Values Rule::Sizes(int operand, int first) {
  ir::Values sizes;
  for (int axis = first; axis < type(operand).rank(); ++axis) sizes.push_back(Size(operand, axis));
  return sizes;
}

ir::Value* Rule::FromForward(absl::FunctionRef<ir::Value*(ir::Builder&)> compute) {
  ir::Builder forward = tape_.Before(op);
  return tape_.Fetch(compute(forward));
}

void Rule::Give(int operand, absl::FunctionRef<ir::Value*()> term) {
  GiveIfPresent(operand, [&] { return Gradient{term()}; });
}

void Rule::GiveIfPresent(int operand, absl::FunctionRef<Gradient()> term) {
  if (gradients_.IsActive(op.operands[operand])) gradients_.Accumulate(b, op.operands[operand], term());
}

void Rule::Update(int operand, absl::FunctionRef<ir::Value*(ir::Value*)> add) {
  ir::Value* primal = op.operands[operand];
  if (gradients_.IsActive(primal)) gradients_.Set(primal, {add(gradients_.Dense(b, primal, gradients_.Get(primal)))});
}

}  // namespace eddy::autodiff
