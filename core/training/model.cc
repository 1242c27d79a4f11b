#include "core/training/model.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/error.h"

namespace eddy::training {
namespace {

using Role = Parameter::Role;

absl::Status CheckNextState(const Parameter& state, const ir::Type& next) {
  if (next.CompatibleWith(state.type)) return absl::OkStatus();
  return Error(Reason::kShapeMismatch, "the next value of the state ", Quoted(state.name), " must be ",
               ToString(state.type), ", but is ", ToString(next));
}

}  // namespace

// SplitMix64's finaliser is a bijection.
int64_t DeriveKey(int64_t seed, int64_t number) {
  const auto mix = [](uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  };
  return static_cast<int64_t>(mix(mix(seed + 0x9e3779b97f4a7c15) + number));
}

absl::Status CheckLoss(const engine::Function& function) {
  const ir::Values& outputs = function.source().body().results;
  if (!outputs.empty() && outputs[0]->type.is_scalar() && ir::IsFloat(outputs[0]->type.dtype)) return absl::OkStatus();
  return Error(Reason::kInvalidInput, "output 0 is the loss, so it must be a floating-point scalar, but is ",
               outputs.empty() ? "missing" : ToString(outputs[0]->type));
}

absl::Status Model::AssignRoles(const std::map<std::string, ir::Type>& types) {
  const ir::Program& program = function_->source();
  std::map<std::string_view, Parameter> all;
  for (const auto& [name, type] : types) {
    EDDY_ASSIGN_OR_RETURN(const int input, function_->FindInput(name));
    const ir::Type& declared = program.body().arguments[input]->type;
    if (type.is_array())
      return Error(Reason::kInvalidInput, "the parameter ", Quoted(name), " must be a tensor, and not an array");
    if (!type.CompatibleWith(declared)) {
      return Error(type.SameKind(declared) ? Reason::kShapeMismatch : Reason::kInvalidInput, "the parameter ",
                   Quoted(name), " must be ", ToString(declared), ", but is ", ToString(type));
    }
    all[name] = {name, type, ir::IsFloat(type.dtype) ? Role::kTrained : Role::kFrozen};
  }
  const auto find = [&](std::string_view list, std::string_view name) -> absl::StatusOr<Parameter*> {
    if (const auto found = all.find(name); found != all.end()) return &found->second;
    return Error(Reason::kInvalidInput, list, " names ", Quoted(name), ", which is not a parameter of the job");
  };
  for (const std::string& name : options_.frozen) {
    EDDY_ASSIGN_OR_RETURN(Parameter * parameter, find("frozen", name));
    parameter->role = Role::kFrozen;
  }
  const absl::flat_hash_set<std::string_view> frozen(options_.frozen.begin(), options_.frozen.end());
  absl::flat_hash_map<std::string_view, int> outputs;
  for (int i = 0; i < std::ssize(program.output_names); ++i) outputs[program.output_names[i]] = i;
  is_state_output_.resize(outputs.size());
  for (const auto& [name, output_name] : options_.state) {
    EDDY_ASSIGN_OR_RETURN(Parameter * parameter, find("state", name));
    if (!outputs.contains(output_name))
      return Error(Reason::kInvalidInput, "the program has no output ", Quoted(output_name));
    const int output = outputs[output_name];
    if (frozen.contains(name)) return Error(Reason::kInvalidInput, "the state ", Quoted(name), " cannot be frozen too");
    EDDY_RETURN_IF_ERROR(CheckNextState(*parameter, program.body().results[output]->type));
    parameter->role = Role::kState;
    state_outputs_.push_back(output);
    is_state_output_[output] = true;
  }
  for (const std::string& name : options_.sparse) {
    EDDY_ASSIGN_OR_RETURN(Parameter * parameter, find("sparse", name));
    parameter->is_sparse = parameter->role == Role::kTrained;
  }
  for (const std::string& name : {options_.key_input, options_.step_input}) {
    if (name.empty()) continue;
    EDDY_ASSIGN_OR_RETURN(const int input, function_->FindInput(name));
    if (program.body().arguments[input]->type != ir::Type{ir::DType::kI64} || all.contains(name) ||
        options_.key_input == options_.step_input)
      return Error(Reason::kInvalidInput, "for the job to supply ", Quoted(name),
                   ", it must be an i64[] with no other role");
  }
  std::vector<Parameter> in_order;
  for (auto& [name, parameter] : all) in_order.push_back(std::move(parameter));
  parameters_ = std::make_shared<Parameters>(std::move(in_order));
  return absl::OkStatus();
}

absl::StatusOr<Model> Model::Make(Function function, const std::map<std::string, ir::Type>& types, ModelOptions options,
                                  runtime::Context& context) {
  EDDY_RETURN_IF_ERROR(CheckLoss(*function));
  Model model;
  model.function_ = std::move(function);
  model.options_ = std::move(options);
  EDDY_RETURN_IF_ERROR(model.AssignRoles(types));
  engine::SplitOptions split = {.memory_budget = model.options_.memory_budget};
  for (const Parameter& trained : model.parameters_->WithRole(Role::kTrained)) {
    split.wrt.push_back(trained.name);
    if (trained.is_sparse) split.sparse.push_back(trained.name);
  }
  if (split.wrt.empty())
    return Error(Reason::kInvalidInput, "a job needs a floating-point parameter that is not frozen");
  EDDY_ASSIGN_OR_RETURN(model.split_, engine::SplitFunction::Make(model.function_, split, context));
  return model;
}

absl::Status Model::Complete(const engine::Function& function, engine::Values& inputs, const Weights& weights,
                             int64_t key, runtime::Context& context) const {
  for (int i = 0; i < function.input_count(); ++i) {
    const std::string& name = function.source().input_names[i];
    if (runtime::IsAbsent(inputs[i])) {
      if (name == options_.key_input) inputs[i] = HostScalar(key);
      if (name == options_.step_input) inputs[i] = HostScalar(weights.step);
    } else if (parameters_->Find(name) >= 0) {
      return Error(Reason::kInvalidInput, "a batch cannot supply ", Quoted(name), ", which is a parameter of the job");
    }
  }
  EDDY_RETURN_IF_ERROR(weights.Supply(function, inputs));
  return function.CompleteInputs(inputs, context);
}

absl::Status Model::NoteOutputs(const engine::Function& function, const engine::Values& outputs, Figures& figures,
                                runtime::Context& context) const {
  figures.AddLoss(NumberOf(outputs[0]));
  for (int i = 1; i < std::ssize(outputs); ++i) {
    if (&function == function_.get() && is_state_output_[i]) continue;
    EDDY_RETURN_IF_ERROR(figures.AddValue(function.source().output_names[i], outputs[i], context));
  }
  return absl::OkStatus();
}

absl::StatusOr<Contribution> Model::Differentiate(engine::Values batch, const Weights& weights, int64_t key,
                                                  runtime::Context& context) const {
  EDDY_RETURN_IF_ERROR(Complete(*function_, batch, weights, key, context));
  Contribution result;
  const auto emit = [&](std::string_view name, runtime::Value value) {
    return result.figures.AddValue(name, std::move(value), context);
  };
  EDDY_ASSIGN_OR_RETURN(auto both, split_->ValueAndGrad(std::move(batch), {}, context, emit));
  EDDY_RETURN_IF_ERROR(NoteOutputs(*function_, both.first, result.figures, context));
  result.gradients = std::move(both.second);
  for (const Parameter& parameter : parameters_->all()) {
    if (parameter.role != Role::kState) continue;
    result.states.push_back(both.first[state_outputs_[result.states.size()]]);
    EDDY_RETURN_IF_ERROR(CheckNextState(parameter, runtime::TypeOf(result.states.back())));
  }
  return result;
}

absl::StatusOr<Figures> Model::Evaluate(const engine::Function& function, engine::Values batch, const Weights& weights,
                                        int64_t key, runtime::Context& context) const {
  EDDY_RETURN_IF_ERROR(Complete(function, batch, weights, key, context));
  Figures figures;
  const auto emit = [&](std::string_view name, runtime::Value value) {
    return figures.AddValue(name, std::move(value), context);
  };
  EDDY_ASSIGN_OR_RETURN(const engine::Values outputs, function.Run(std::move(batch), context, emit));
  EDDY_RETURN_IF_ERROR(NoteOutputs(function, outputs, figures, context));
  return figures;
}

}  // namespace eddy::training
