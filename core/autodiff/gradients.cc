#include "core/autodiff/gradients.h"

#include <algorithm>

#include "core/ir/verifier.h"

namespace eddy::autodiff {

using ir::Builder;
using ir::OpKind;
using ir::Value;
using ir::Values;

ir::Type CarriedGradientType(ir::Type type) {
  std::ranges::replace_if(type.shape, ir::IsSymbol, ir::kUnknown);
  return ir::GradientType(std::move(type));
}

Values Extent(Builder& b, Value* primal) {
  return primal->type.is_array() ? Values{b.Apply(OpKind::kArraySize, {primal})} : b.Sizes(primal);
}

void CheckExtent(Builder& b, Value* gradient, const Values& extent, const std::string& message) {
  if (gradient->type.is_array())
    return b.Check(b.Apply(OpKind::kLessEqual, {Extent(b, gradient)[0], extent[0]}), message);
  for (int axis = 0; axis < gradient->type.rank(); ++axis) {
    const ir::Literal* constant = ir::ScalarConstant(extent[axis]);
    if (gradient->type.shape[axis] == (constant != nullptr ? constant->IntAt(0) : extent[axis]->as_size)) continue;
    b.Check(b.Apply(OpKind::kEqual, {b.Size(gradient, axis), extent[axis]}), message);
  }
}

Value* EmptyGradientArray(Builder& b, const ir::Type& type) {
  return b.EmptyArray(type.dtype, type.depth, Values(type.rank(), nullptr));
}

Value* AsGradientArray(Builder& b, Value* array) {
  return b.Apply(OpKind::kAccumulate, {EmptyGradientArray(b, array->type), array});
}

void Gradients::Set(Value* primal, Gradient gradient) {
  ir::Pace();
  if (!scopes_.empty() && scopes_.back().before.For(primal).try_emplace(primal, gradients_[primal->id]).second) {
    scopes_.back().changed.push_back(primal);
  }
  gradients_[primal->id] = gradient;
}

Gradient Gradients::Take(Value* primal) {
  const Gradient gradient = Get(primal);
  if (!gradient.absent()) Set(primal, {});
  return gradient;
}

void Gradients::Accumulate(Builder& b, Value* primal, Gradient term) {
  if (!IsActive(primal) || term.absent()) return;
  const Gradient sum = Get(primal);
  if (sum.absent()) return Set(primal, term);
  Value* flag = sum.certain() || term.certain() ? nullptr
                : sum.flag == term.flag         ? sum.flag
                                                : b.Apply(OpKind::kBitwiseOr, {sum.flag, term.flag});
  Set(primal, {b.Apply(OpKind::kAccumulate, {sum.value, term.value}), flag});
}

Value* Gradients::Dense(Builder& b, Value* primal, Gradient gradient) {
  if (!gradient.absent()) return gradient.value;
  if (primal->type.is_array()) return EmptyGradientArray(b, primal->type);
  Values sizes;
  for (int axis = 0; axis < primal->type.rank(); ++axis) sizes.push_back(tape_.Size(primal, axis));
  return b.Zeros(primal->type.dtype, sizes);
}

Value* Gradients::Flag(Builder& b, Gradient gradient) {
  return gradient.flag != nullptr ? gradient.flag : b.Bool(gradient.certain());
}

Gradients::Changes Gradients::CloseScope() {
  Changes changes;
  for (Value* primal : scopes_.back().changed) {
    ir::Pace();
    changes.emplace_back(primal, std::exchange(gradients_[primal->id], scopes_.back().before.For(primal).at(primal)));
  }
  scopes_.pop_back();
  return changes;
}

Gradient Gradients::Outside(const Value* primal) const {
  const auto& before = scopes_.back().before.For(primal);
  const auto found = before.find(primal);
  return found == before.end() ? Get(primal) : found->second;
}

void Gradients::Merge(Builder& b, ir::Op& branch, const std::vector<Changes>& changes) {
  std::vector<Value*> order;
  absl::flat_hash_map<const Value*, std::vector<Gradient>> outcomes;
  for (size_t region = 0; region < changes.size(); ++region) {
    for (const auto& [primal, gradient] : changes[region]) {
      ir::Pace();
      // One that ends up absent was used up: its op's backward code is in the region, and nothing else needs it.
      if (gradient.absent()) {
        Take(primal);
        continue;
      }
      if (!outcomes.contains(primal) && !tape_.AffordYields(branch)) return;
      const auto [entry, added] = outcomes.try_emplace(primal, changes.size(), Get(primal));
      if (added) order.push_back(primal);
      entry->second[region] = gradient;
    }
  }
  for (Value* primal : order) {
    const std::vector<Gradient>& gradients = outcomes.at(primal);
    const auto yield = [&](auto part) {
      Values yields;
      for (size_t region = 0; region < gradients.size(); ++region) {
        Builder inside = b.In(*branch.regions[region]);
        yields.push_back(part(inside, gradients[region]));
      }
      return b.AddBranchResult(branch, yields);
    };
    Value* value = yield([&](Builder& inside, Gradient gradient) { return Dense(inside, primal, gradient); });
    Value* selector = branch.operands[0];
    // Reusing the predicate as the flag lets later ops share one guard.
    const bool follows_predicate = branch.kind == OpKind::kIf && gradients[0].certain() &&
                                   (gradients[1].absent() || gradients[1].flag == selector);
    const bool certain = std::ranges::all_of(gradients, &Gradient::certain);
    Set(primal, {value, certain ? nullptr : follows_predicate ? selector : yield(Flag)});
  }
}

}  // namespace eddy::autodiff
