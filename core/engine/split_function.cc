#include "core/engine/split_function.h"

#include <algorithm>

#include "core/engine/numerics_check.h"
#include "core/passes/hide_conflicts.h"
#include "core/passes/optimize.h"
#include "core/runtime/memory_tally.h"

namespace eddy::engine {
namespace {

using runtime::Array;
using runtime::Context;
using runtime::Tensor;
using runtime::Value;

absl::StatusOr<Value> Ones(const ir::Type& type) {
  if (type.is_array()) return Error(Reason::kInvalidInput, "output 0 is an array, so it needs a cotangent");
  const auto one = ir::VisitDType(type.dtype, []<typename T>() { return runtime::Scalar::Of(static_cast<T>(1)); });
  return Tensor::Repeat(type.dtype, one, type.shape);
}

absl::Status CheckCotangent(const Value& cotangent, const Value& output, Context& context) {
  const ir::Type given = runtime::TypeOf(cotangent), wanted = runtime::TypeOf(output);
  if (!given.CompatibleWith(wanted)) {
    return Error(given.SameKind(wanted) ? Reason::kShapeMismatch : Reason::kInvalidInput, "it must be ",
                 ToString(wanted), ", but is ", ToString(given));
  }
  if (given.is_tensor()) return absl::OkStatus();
  const Array &elements = std::get<Array>(cotangent), &models = std::get<Array>(output);
  if (elements.size() > models.size()) {
    return Error(Reason::kShapeMismatch, "it has ", elements.size(), " elements, but the output has ", models.size());
  }
  return elements.ForEach([&](int64_t index, const Value& element) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    const Value model = models.Get(index);
    const absl::Status fits = runtime::IsAbsent(model) ? absl::OkStatus() : CheckCotangent(element, model, context);
    return fits.ok() ? fits : WithContext(fits, absl::StrCat("element ", index));
  });
}

std::unique_ptr<NumericsCheck> CheckIfAsked(const Function& function, Context& context) {
  return context.checks_numerics() ? std::make_unique<NumericsCheck>(function, context) : nullptr;
}

}  // namespace

absl::Status SplitFunction::Choose(const SplitOptions& options) {
  const ir::Values& inputs = function_->source().body().arguments;
  std::vector<bool> chosen(inputs.size());
  for (const std::string& name : options.wrt) {
    EDDY_ASSIGN_OR_RETURN(const int input, function_->FindInput(name));
    const ir::Type& type = inputs[input]->type;
    if (!ir::IsFloat(type.dtype)) {
      return Error(Reason::kInvalidInput, "the input ", Quoted(name), " is ", ToString(type),
                   ", which has no gradient");
    }
    if (chosen[input]) return Error(Reason::kInvalidInput, "wrt names ", Quoted(name), " twice");
    chosen[input] = true;
    task_.wrt.push_back(input);
  }
  for (const std::string& name : options.sparse) {
    EDDY_ASSIGN_OR_RETURN(const int input, function_->FindInput(name));
    const ir::Type& type = inputs[input]->type;
    if (!chosen[input])
      return Error(Reason::kInvalidInput, "sparse names ", Quoted(name), " twice, or wrt does not name it");
    if (type.is_array() || type.is_scalar())
      return Error(Reason::kInvalidInput, "the input ", Quoted(name), " is ", ToString(type),
                   ", which has no rows for a sparse gradient");
    chosen[input] = false;
    task_.sparse.push_back(input);
  }
  if (!options.memory_budget.has_value()) return absl::OkStatus();
  if (*options.memory_budget < 0)
    return Error(Reason::kInvalidInput, "the memory budget, ", *options.memory_budget, ", is negative");
  task_.keeping = autodiff::Task::Keeping::kWithinAllowance;
  task_.allowance = {.bytes = std::min(*options.memory_budget, runtime::kMostBytes), .enforced = true};
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<const SplitFunction>> SplitFunction::Make(std::shared_ptr<const Function> function,
                                                                         const SplitOptions& options,
                                                                         Context& context) {
  const auto make = [&]() -> absl::StatusOr<std::unique_ptr<SplitFunction>> {
    auto split = std::make_unique<SplitFunction>();
    split->function_ = std::move(function);
    EDDY_RETURN_IF_ERROR(split->Choose(options));
    EDDY_RETURN_IF_ERROR(split->Derive(context));
    return split;
  };
  EDDY_ASSIGN_OR_RETURN(auto made, runtime::MakeSupervised(context, make));
  made.value->charge_ = std::move(made.charge);
  return std::move(made.value);
}

absl::Status SplitFunction::Derive(Context& context) {
  const ir::Program& source = function_->source();
  for (const ir::Value* output : source.body().results) float_outputs_.push_back(ir::IsFloat(output->type.dtype));
  EDDY_ASSIGN_OR_RETURN(std::unique_ptr<ir::Program> lowered, Lowered(source, task_.allowance, context));
  EDDY_RETURN_IF_ERROR(passes::Optimize(*lowered, passes::Hoisting::kViews));
  lowered_ = std::exchange(lowered, nullptr)->Clone();
  EDDY_ASSIGN_OR_RETURN(whole_, MakeHalves(float_outputs_, context));
  const std::vector<bool> all(whole_->seeded.size(), true);
  EDDY_ASSIGN_OR_RETURN(const auto backward, autodiff::SpecializeBackward(*whole_->split.backward, all));
  // From here on these two are only for export, and for the plan of a checked call.
  EDDY_RETURN_IF_ERROR(passes::HideConflicts(*whole_->split.forward));
  EDDY_RETURN_IF_ERROR(passes::HideConflicts(*backward));
  backward_program_ = backward->Clone();
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<const SplitFunction::Halves>> SplitFunction::MakeHalves(const std::vector<bool>& seeded,
                                                                                       Context& context) const {
  auto halves = std::make_unique<Halves>();
  for (int i = 0; i < std::ssize(seeded); ++i) {
    if (seeded[i]) halves->seeded.push_back(i);
  }
  autodiff::Task task = task_;
  task.seeded = halves->seeded;
  autodiff::Effort effort(function_->source());
  EDDY_ASSIGN_OR_RETURN(halves->split, autodiff::MakeSplit(*lowered_, task, effort));
  EDDY_ASSIGN_OR_RETURN(halves->forward, PlanHalf(*halves->split.forward, context));
  return halves;
}

absl::Status SplitFunction::CheckCotangentCount(int64_t count) const {
  if (count == std::ssize(float_outputs_)) return absl::OkStatus();
  return Error(Reason::kInvalidInput, "the program has ", float_outputs_.size(), " outputs, but there are ", count,
               " cotangents");
}

absl::Status SplitFunction::RequireFloatOutput(int index) const {
  if (index < std::ssize(float_outputs_) && float_outputs_[index]) return absl::OkStatus();
  return Error(Reason::kInvalidInput, "output ", index, " is not floating-point, so it takes no cotangent");
}

absl::StatusOr<Values> SplitFunction::RunForward(const Halves& halves, Values inputs, Context& context,
                                                 runtime::EmitSink emit, bool measure, SavedState& saved,
                                                 NumericsCheck* check) const {
  using Role = autodiff::SavedValue::Role;
  EDDY_RETURN_IF_ERROR(function_->CompleteInputs(inputs, context));
  const std::vector<autodiff::SavedValue>& table = halves.split.saved;
  saved.values.resize(table.size());
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i].role == Role::kInput) saved.values[i] = inputs[table[i].index];
  }
  // The tally knows buffers by address, so the inputs must stay alive until it is done.
  const Values given = measure ? inputs : Values();
  context.BeginPhase("forward");
  const auto run_checked = [&]() -> absl::StatusOr<Values> {
    EDDY_RETURN_IF_ERROR(check->Inputs(inputs));
    const auto build = [&] { return PlanCheckedHalf(*halves.split.forward, context); };
    EDDY_ASSIGN_OR_RETURN(const auto checked, halves.checked_forward.Get({}, context, build));
    return check->Run(*checked, NumericsCheck::Phase::kForward, std::move(inputs), emit);
  };
  EDDY_ASSIGN_OR_RETURN(Values outputs,
                        check != nullptr ? run_checked() : halves.forward->Run(std::move(inputs), context, emit));
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i].role != Role::kInput) saved.values[i] = outputs[table[i].index];
  }
  outputs.resize(float_outputs_.size());
  for (const Value& output : outputs) {
    saved.outputs.push_back(std::holds_alternative<Array>(output) ? output : ZerosLike(output));
  }
  if (measure) {
    const auto count = [&] {
      runtime::MemoryTally tally;
      for (const Value& input : given) tally.Add(input);
      for (const Value& output : outputs) tally.Add(output);
      for (const Value& value : saved.values) saved.nbytes += tally.Add(value);
      return absl::OkStatus();
    };
    EDDY_RETURN_IF_ERROR(runtime::Supervise(context, count).status());
  }
  EDDY_RETURN_IF_ERROR(FinishResults(outputs, context));
  return outputs;
}

absl::StatusOr<Values> SplitFunction::RunBackward(const Halves& halves, SavedState saved, Values cotangents,
                                                  Context& context, runtime::EmitSink emit,
                                                  NumericsCheck* check) const {
  std::vector<bool> supplied;
  for (int index : halves.seeded) {
    Value& cotangent = cotangents[index];
    supplied.push_back(!runtime::IsAbsent(cotangent));
    if (!supplied.back()) {
      cotangent = ZerosLike(saved.outputs[index]);
    } else if (const absl::Status fits = CheckCotangent(cotangent, saved.outputs[index], context); !fits.ok()) {
      const absl::Status refusal = WithContext(fits, absl::StrCat("the cotangent of output ", index));
      const ir::Op* source = function_->source().body().results[index]->op;
      return source != nullptr ? ir::AtOp(refusal, *source) : refusal;
    }
    if (check != nullptr) EDDY_RETURN_IF_ERROR(check->Cotangent(index, cotangent));
    saved.values.push_back(std::move(cotangent));
  }
  // `planner` is PlanHalf or PlanCheckedHalf.
  const auto find_plan = [&]<typename T>(MaskCache<T>& cache, auto planner) {
    return cache.Get(supplied, context, [&]() -> absl::StatusOr<std::unique_ptr<const T>> {
      EDDY_ASSIGN_OR_RETURN(const auto program, autodiff::SpecializeBackward(*halves.split.backward, supplied));
      std::vector<bool> on_device;
      for (const autodiff::SavedValue& value : halves.split.saved)
        on_device.push_back(value.role != autodiff::SavedValue::Role::kInput &&
                            halves.forward->IsOnDevice(value.index));
      return planner(*program, context, on_device);
    });
  };
  context.BeginPhase("backward");
  Values gradients;
  if (check == nullptr) {
    EDDY_ASSIGN_OR_RETURN(const auto plan, find_plan(halves.backward, PlanHalf));
    EDDY_ASSIGN_OR_RETURN(gradients, plan->Run(std::move(saved.values), context, emit));
  } else {
    EDDY_ASSIGN_OR_RETURN(const auto checked, find_plan(halves.checked_backward, PlanCheckedHalf));
    EDDY_ASSIGN_OR_RETURN(gradients,
                          check->Run(*checked, NumericsCheck::Phase::kBackward, std::move(saved.values), emit));
    for (size_t i = 0; i < task_.wrt.size(); ++i) EDDY_RETURN_IF_ERROR(check->Gradient(task_.wrt[i], gradients[i]));
  }
  EDDY_RETURN_IF_ERROR(FinishResults(gradients, context));
  return gradients;
}

absl::StatusOr<Values> SplitFunction::Forward(Values inputs, Context& context, runtime::EmitSink emit,
                                              SavedState& saved) const {
  const std::unique_ptr<NumericsCheck> check = CheckIfAsked(*function_, context);
  return RunForward(*whole_, std::move(inputs), context, emit, /*measure=*/true, saved, check.get());
}

absl::StatusOr<Values> SplitFunction::Backward(SavedState saved, Values cotangents, Context& context,
                                               runtime::EmitSink emit) const {
  EDDY_RETURN_IF_ERROR(CheckCotangentCount(std::ssize(cotangents)));
  for (int i = 0; i < std::ssize(cotangents); ++i) {
    if (!runtime::IsAbsent(cotangents[i])) EDDY_RETURN_IF_ERROR(RequireFloatOutput(i));
  }
  const std::unique_ptr<NumericsCheck> check = CheckIfAsked(*function_, context);
  if (check != nullptr) EDDY_RETURN_IF_ERROR(check->Saved(saved_values(), saved.values));
  return RunBackward(*whole_, std::move(saved), std::move(cotangents), context, emit, check.get());
}

absl::StatusOr<std::pair<Values, Values>> SplitFunction::ValueAndGrad(Values inputs, Values cotangents,
                                                                      Context& context, runtime::EmitSink emit) const {
  const bool by_default = cotangents.empty();
  EDDY_RETURN_IF_ERROR(by_default ? RequireFloatOutput(0) : CheckCotangentCount(std::ssize(cotangents)));
  cotangents.resize(float_outputs_.size());
  std::vector<bool> seeded;
  for (int i = 0; i < std::ssize(cotangents); ++i) {
    seeded.push_back(by_default ? i == 0 : !runtime::IsAbsent(cotangents[i]));
    if (seeded.back()) EDDY_RETURN_IF_ERROR(RequireFloatOutput(i));
  }
  EDDY_ASSIGN_OR_RETURN(
      const std::shared_ptr<const Halves> halves,
      seeded == float_outputs_ ? whole_ : partial_.Get(seeded, context, [&] { return MakeHalves(seeded, context); }));
  const std::unique_ptr<NumericsCheck> check = CheckIfAsked(*function_, context);
  SavedState saved;
  EDDY_ASSIGN_OR_RETURN(Values outputs,
                        RunForward(*halves, std::move(inputs), context, emit, /*measure=*/false, saved, check.get()));
  if (by_default) {
    EDDY_ASSIGN_OR_RETURN(cotangents[0], Ones(runtime::TypeOf(saved.outputs[0])));
  }
  EDDY_ASSIGN_OR_RETURN(Values gradients,
                        RunBackward(*halves, std::move(saved), std::move(cotangents), context, emit, check.get()));
  return std::pair(std::move(outputs), std::move(gradients));
}

}  // namespace eddy::engine
