#include "core/training/trainer.h"

#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "core/ir/error.h"

namespace eddy::training {

using Role = Parameter::Role;

absl::StatusOr<Trainer> Trainer::Make(Function function, const NamedValues& parameters, ModelOptions model,
                                      OptimizerOptions optimizer, runtime::Context& context) {
  std::map<std::string, ir::Type> types;
  for (const auto& [name, value] : parameters) types[name] = runtime::TypeOf(value);
  Trainer trainer;
  EDDY_ASSIGN_OR_RETURN(trainer.model_, Model::Make(std::move(function), types, std::move(model), context));
  const Parameters& all = *trainer.model_.parameters();
  EDDY_ASSIGN_OR_RETURN(trainer.optimizer_, Optimizer::Make(std::move(optimizer), all, context));
  EDDY_ASSIGN_OR_RETURN(trainer.gradients_, Averager::Make(all.WithRole(Role::kTrained), context));
  EDDY_ASSIGN_OR_RETURN(trainer.states_, Averager::Make(all.WithRole(Role::kState), context));
  return trainer;
}

absl::StatusOr<State> Trainer::StateFrom(const NamedValues& parameters, const NamedValues& slots,
                                         runtime::Context& context) const {
  State state = {.weights = {model_.parameters()}};
  for (const Parameter& parameter : model_.parameters()->all())
    state.weights.values.push_back(parameters.at(parameter.name));
  const std::vector<Slot>& wanted = optimizer_.slots();
  if (slots.size() < wanted.size()) {
    EDDY_ASSIGN_OR_RETURN(state.slots, optimizer_.FirstSlots(state.weights, context));
  }
  state.slots.resize(wanted.size());
  absl::flat_hash_map<std::string_view, const Slot*> by_name;
  for (const Slot& slot : wanted) by_name[slot.name] = &slot;
  for (const auto& [name, value] : slots) {
    const Slot* slot = by_name[name];
    if (slot == nullptr) return Error(Reason::kInvalidInput, "the optimiser has no state ", Quoted(name));
    if (const ir::Type given = runtime::TypeOf(value); given != slot->type) {
      return Error(Reason::kInvalidInput, "the optimiser's state ", Quoted(name), " must be ", ToString(slot->type),
                   ", but is ", ToString(given));
    }
    state.slots[slot - wanted.data()] = value;
  }
  EDDY_RETURN_IF_ERROR(context.stream().Synchronize());
  return state;
}

absl::StatusOr<engine::Values> Trainer::AdmitGradients(const NamedValues& values, const NamedValues& indices,
                                                       runtime::Context& context) const {
  const Parameters& parameters = *model_.parameters();
  engine::Values term;
  for (const NamedValues* given : {&values, &indices}) {
    const auto wants = [&](const Parameter& each) {
      return given == &values ? each.role == Role::kTrained : each.is_sparse;
    };
    const char* what = given == &values ? "a gradient" : "indices";
    for (const auto& [name, value] : *given) {
      if (const int found = parameters.Find(name); found < 0 || !wants(parameters.all()[found])) {
        return Error(Reason::kInvalidInput, Quoted(name), " cannot have ", what, ", as it is not a ",
                     given == &values ? "trained" : "sparse", " parameter of the job");
      }
    }
    for (const Parameter& each : parameters.all()) {
      if (!wants(each)) continue;
      const auto found = given->find(each.name);
      if (found == given->end())
        return Error(Reason::kInvalidInput, "the parameter ", Quoted(each.name), " needs ", what);
      term.push_back(found->second);
    }
  }
  absl::StatusOr<engine::Values> admitted = gradients_.Admit(std::move(term), context);
  return admitted.ok() ? std::move(admitted) : WithContext(admitted.status(), "the gradients");
}

absl::Status Trainer::CheckFinite(const Contribution& contribution, runtime::Context& context) const {
  const auto refusal = [](std::string_view part) {
    return Error(Reason::kArithmetic, part, " of the contribution is not finite");
  };
  if (!std::isfinite(contribution.figures.loss().value_or(0))) return refusal("the loss");
  EDDY_ASSIGN_OR_RETURN(bool is_finite, gradients_.IsFinite(contribution.gradients, context));
  if (!is_finite) return refusal("a gradient");
  if (contribution.states.empty()) return absl::OkStatus();
  EDDY_ASSIGN_OR_RETURN(is_finite, states_.IsFinite(contribution.states, context));
  return is_finite ? absl::OkStatus() : refusal("a new state");
}

absl::Status Trainer::Add(Tally& tally, Contribution contribution, runtime::Context& context) const {
  const double weight = contribution.weight;
  EDDY_RETURN_IF_ERROR(gradients_.Add(tally.gradients, std::move(contribution.gradients), weight, context));
  if (!contribution.states.empty())
    EDDY_RETURN_IF_ERROR(states_.Add(tally.states, std::move(contribution.states), weight, context));
  tally.figures.Add(contribution.figures, weight);
  tally.weight += weight;
  ++tally.count;
  return absl::OkStatus();
}

absl::StatusOr<Update> Trainer::Propose(const State& state, Tally& tally, runtime::Context& context) const {
  if (tally.gradients.empty()) return Update();
  EDDY_ASSIGN_OR_RETURN(engine::Values gradients, gradients_.Mean(std::move(tally.gradients), context));
  engine::Values states;
  if (!tally.states.empty()) {
    EDDY_ASSIGN_OR_RETURN(states, states_.Mean(std::move(tally.states), context));
  }
  absl::StatusOr<Update> update = optimizer_.Propose(state, std::move(gradients), states, tally.figures, context);
  return update.ok() ? std::move(update) : WithContext(update.status(), "the optimiser");
}

}  // namespace eddy::training
