#include "core/training/optimizer.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/ir/error.h"
#include "core/runtime/views.h"
#include "core/training/averager.h"

namespace eddy::training {
namespace {

using enum ir::OpKind;
using Role = Parameter::Role;

constexpr ir::DType kF64 = ir::DType::kF64;

// Scales the gradients as PyTorch does, and returns their norm before that.
Term Clip(ir::Builder& b, std::vector<Term>& gradients, std::optional<double> max_norm) {
  constexpr double kEpsilon = 1e-6;
  Term squares = {&b, b.Zeros(kF64, {})};
  for (const Term gradient : gradients) {
    // Squares that overflow would do so in the optimiser's state too, unless the gradients are clipped.
    const Term term = max_norm.has_value() ? gradient.As(kF64) : gradient;
    squares = squares + (term * term).Apply(kSum);
  }
  const Term norm = squares.Apply(kSqrt);
  if (!max_norm.has_value()) return norm;
  const Term factor = (*max_norm / (norm + kEpsilon)).Apply(kMinimum, norm.Like(1));
  for (Term& gradient : gradients) gradient = gradient * factor;
  return norm;
}

}  // namespace

absl::StatusOr<Optimizer> Optimizer::Make(OptimizerOptions options, const Parameters& parameters,
                                          runtime::Context& context) {
  EDDY_RETURN_IF_ERROR(CheckSetting("the learning rate", options.learning_rate));
  EDDY_RETURN_IF_ERROR(CheckSetting("the greatest gradient norm", options.max_gradient_norm.value_or(0)));
  EDDY_RETURN_IF_ERROR(options.schedule.Check());
  Optimizer optimizer;
  optimizer.learning_rate_ = options.learning_rate;
  optimizer.schedule_ = std::move(options.schedule);
  EDDY_RETURN_IF_ERROR(optimizer.WriteStep(*options.rule, parameters, options.max_gradient_norm, context));
  EDDY_RETURN_IF_ERROR(optimizer.WriteRowUpdate(context));
  return optimizer;
}

// Its inputs are the targets, the gradients, the number of the update and the learning rate. Its outputs are the
// targets, the indices of each sparse gradient, the gradients' norm, and the greatest magnitude in a target.
absl::Status Optimizer::WriteStep(const Rule& rule, const Parameters& parameters, std::optional<double> max_norm,
                                  runtime::Context& context) {
  const std::vector<Parameter> trained = parameters.WithRole(Role::kTrained),
                               states = parameters.WithRole(Role::kState);
  trained_count_ = trained.size();
  EDDY_ASSIGN_OR_RETURN(slots_, rule.SlotsFor(trained));
  const size_t first_master = trained.size() + slots_.size();
  for (int i = 0; i < std::ssize(trained); ++i) {
    const Parameter& each = trained[i];
    targets_.push_back({false, parameters.Find(each.name), each.type});
    if (ir::IsHalf(each.type.dtype))
      slots_.push_back({"master/" + each.name, {ir::DType::kF32, each.type.shape}, 0, i});
  }
  for (int i = 0; i < std::ssize(slots_); ++i) targets_.push_back({true, i, slots_[i].type});
  const size_t first_state = targets_.size();
  for (const Parameter& each : states) targets_.push_back({false, parameters.Find(each.name), each.type});

  ProgramWriter writer;
  ir::Builder& b = writer.builder();
  ir::Values tensors;
  for (size_t i = 0; i < targets_.size(); ++i) {
    ir::Type type = targets_[i].type;
    if (i >= first_state) type.dtype = ir::Widened(type.dtype);
    tensors.push_back(writer.Input(absl::StrCat("target ", i), type));
  }
  std::vector<autodiff::Rows> gradients = TermInputs(writer, trained, "gradient/", /*is_wide=*/true);
  Rule::Values values = {writer.ScalarInput("step", ir::DType::kI64), {&b, writer.ScalarInput("learning_rate", kF64)}};

  ir::Values all_indices;
  for (size_t i = 0; i < trained.size(); ++i) {
    auto& [indices, rows] = gradients[i];
    if (indices != nullptr && rule.is_elementwise()) {
      targets_[i].indices = static_cast<int>(targets_.size() + all_indices.size());
      all_indices.push_back(indices);
    } else if (indices != nullptr) {
      rows = b.Apply(kScatter, {b.Zeros(rows->type.dtype, b.Sizes(tensors[i])), rows, indices}, FirstAxis());
    }
    values.gradients.push_back({&b, rows});
  }
  for (size_t i = 0; i < first_state; ++i) {
    const int follows = i < trained.size() ? static_cast<int>(i) : slots_[i - trained.size()].follows;
    if (follows < 0 || (targets_[i].indices = targets_[follows].indices) < 0) continue;
    tensors[i] = b.Apply(kGather, {tensors[i], gradients[follows].indices}, FirstAxis());
  }

  // For each trained parameter, the target that is its wide form.
  std::vector<size_t> wide;
  for (size_t i = 0, master = first_master; i < trained.size(); ++i) {
    wide.push_back(ir::IsHalf(trained[i].type.dtype) ? master++ : i);
    values.parameters.push_back({&b, tensors[wide[i]]});
  }
  values.slots.assign(tensors.begin() + trained.size(), tensors.begin() + first_master);
  const Term norm = Clip(b, values.gradients, max_norm);
  rule.Write(trained, values);
  std::ranges::copy(values.slots, tensors.begin() + trained.size());
  for (size_t i = 0; i < trained.size(); ++i) tensors[i] = tensors[wide[i]] = values.parameters[i].value;

  Term greatest = norm.Like(0);
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Term next = Term{&b, tensors[i]}.As(targets_[i].type.dtype);
    // The slots that follow a parameter are finite if it and its gradient are.
    if (ir::IsFloat(next.dtype()) && (!targets_[i].is_slot || slots_[targets_[i].index].follows < 0))
      greatest = Greater(greatest, next);
    writer.Output(next.value);
  }
  for (ir::Value* output : ir::Concatenated({all_indices, {norm.value, greatest.value}})) writer.Output(output);
  EDDY_ASSIGN_OR_RETURN(step_, std::move(writer).Load(context));
  return absl::OkStatus();
}

// For each target that has only some rows, it takes the whole, the rows and their indices.
absl::Status Optimizer::WriteRowUpdate(runtime::Context& context) {
  ProgramWriter writer;
  for (size_t i = 0; i < targets_.size(); ++i) {
    if (targets_[i].indices < 0) continue;
    ir::Type type = targets_[i].type;
    ir::Value* whole = writer.Input(absl::StrCat("whole ", i), type);
    type.shape[0] = ir::kUnknown;
    ir::Value* rows = writer.Input(absl::StrCat("rows ", i), type);
    ir::Value* indices = writer.Input(absl::StrCat("indices ", i), {ir::DType::kI64, {ir::kUnknown}});
    writer.Output(writer.builder().Apply(kScatter, {whole, rows, indices}, FirstAxis()));
  }
  EDDY_ASSIGN_OR_RETURN(write_rows_, std::move(writer).Load(context));
  return absl::OkStatus();
}

absl::StatusOr<engine::Values> Optimizer::FirstSlots(const Weights& weights, runtime::Context& context) const {
  ProgramWriter writer;
  ir::Builder& b = writer.builder();
  engine::Values inputs;
  for (const Slot& slot : slots_) {
    if (slot.name.starts_with("master/")) {
      const Target& parameter = targets_[slot.follows];
      inputs.push_back(weights.values[parameter.index]);
      writer.Output(b.Cast(writer.Input(slot.name, parameter.type), slot.type.dtype));
    } else {
      ir::Values sizes;
      for (const int64_t size : slot.type.shape) sizes.push_back(b.Int(size));
      writer.Output(b.Broadcast(b.Cast(b.Constant(ir::Literal::Float(kF64, slot.initial)), slot.type.dtype), sizes));
    }
  }
  EDDY_ASSIGN_OR_RETURN(const Function function, std::move(writer).Load(context));
  return RunQuietly(*function, std::move(inputs), context);
}

absl::StatusOr<Update> Optimizer::Propose(const State& state, engine::Values gradients,
                                          const engine::Values& next_states, Figures& figures,
                                          runtime::Context& context) const {
  EDDY_ASSIGN_OR_RETURN(const double factor, schedule_.Factor(state.weights.step, context));
  Update update = {.learning_rate = learning_rate_ * factor};
  const size_t first_state = trained_count_ + slots_.size();
  engine::Values inputs;
  for (size_t i = 0; i < targets_.size(); ++i) {
    const ir::Type& type = targets_[i].type;
    inputs.push_back(i < first_state       ? targets_[i].In(state)
                     : next_states.empty() ? runtime::Tensor::Repeat(ir::Widened(type.dtype), {}, type.shape)
                                           : next_states[i - first_state]);
  }
  std::ranges::move(gradients, std::back_inserter(inputs));
  inputs.emplace_back(HostScalar(state.weights.step - state.skipped_steps + 1));
  inputs.emplace_back(HostScalar(update.learning_rate));
  const auto emit = [&](std::string_view name, runtime::Value value) {
    return figures.AddValue(name, std::move(value), context);
  };
  EDDY_ASSIGN_OR_RETURN(engine::Values results, step_->Run(std::move(inputs), context, emit));
  update.gradient_norm = NumberOf(results.end()[-2]);
  if (!std::isfinite(update.gradient_norm) || !std::isfinite(NumberOf(results.back())) ||
      !std::isfinite(figures.loss().value_or(0)))
    return update;
  for (size_t i = first_state; i < targets_.size() && next_states.empty(); ++i) results[i] = targets_[i].In(state);
  update.results = std::move(results);
  return update;
}

absl::Status Optimizer::Unshare(State& state, runtime::Context& context) const {
  for (const Target& target : targets_) {
    if (target.indices >= 0)
      EDDY_RETURN_IF_ERROR(runtime::MakeWritable(std::get<runtime::Tensor>(target.In(state)), context.stream()));
  }
  return context.stream().Synchronize();
}

absl::Status Optimizer::Apply(Update update, State& state, runtime::Context& context) const {
  ++state.weights.step;
  if (update.results.empty()) {
    ++state.skipped_steps;
    return absl::OkStatus();
  }
  engine::Values inputs;
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Target& target = targets_[i];
    if (target.indices < 0) {
      target.In(state) = std::move(update.results[i]);
    } else {
      inputs.push_back(std::move(target.In(state)));
      inputs.insert(inputs.end(), {update.results[i], update.results[target.indices]});
    }
  }
  if (inputs.empty()) return absl::OkStatus();
  EDDY_ASSIGN_OR_RETURN(engine::Values tables, RunQuietly(*write_rows_, std::move(inputs), context));
  auto table = tables.begin();
  for (const Target& target : targets_) {
    if (target.indices >= 0) target.In(state) = std::move(*table++);
  }
  return absl::OkStatus();
}

}  // namespace eddy::training
