#include "core/autodiff/part.h"

#include "core/ir/copier.h"

namespace eddy::autodiff {

using ir::Value;
using ir::Values;

void Part::AddOutput(int index, Value* value) {
  task_.seeded.push_back(index);
  outputs_.push_back(value);
}

void Part::AddInput(int index, Value* value) {
  task_.wrt.push_back(index);
  inputs_.push_back(value);
}

void Part::AddCaptures(int first, const Values& values) {
  for (int i = 0; i < std::ssize(values); ++i) {
    if (!gradients_.IsActive(values[i])) continue;
    task_.wrt.push_back(first + i);
    captures_.push_back(values[i]);
  }
  task_.accumulated = static_cast<int>(captures_.size());
}

Values Part::Start() {
  Values values, flags;
  const auto add = [&](Value* primal, Gradient gradient) {
    values.push_back(gradients_.Dense(b_, primal, gradient));
    flags.push_back(Gradients::Flag(b_, gradient));
  };
  for (Value* output : outputs_) add(output, gradients_.Take(output));
  for (Value* captured : captures_) add(captured, gradients_.Get(captured));
  return ir::Concatenated({values, flags});
}

void Part::Finish(const Values& results) {
  const auto gradient = [&](size_t i) { return Gradient{results[i], results[results.size() / 2 + i]}; };
  for (size_t i = 0; i < captures_.size(); ++i) gradients_.Advance(captures_[i], gradient(inputs_.size() + i));
  for (size_t i = 0; i < inputs_.size(); ++i) gradients_.Accumulate(b_, inputs_[i], gradient(i));
}

Values RunBothHalves(ir::Builder& b, const Split& split, const Values& inputs, const Values& gradients) {
  const Values saved = split.SavedFrom(inputs, ir::Inline(b, *split.forward, inputs));
  return ir::Inline(b, *split.backward, ir::Concatenated({saved, gradients}));
}

}  // namespace eddy::autodiff
