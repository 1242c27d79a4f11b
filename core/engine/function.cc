#include "core/engine/function.h"

#include "absl/strings/str_join.h"
#include "core/autodiff/expand.h"
#include "core/passes/lower.h"
#include "core/passes/optimize.h"
#include "core/passes/strip.h"
#include "core/runtime/conform.h"

namespace eddy::engine {

absl::StatusOr<std::unique_ptr<ir::Program>> Lowered(const ir::Program& program,
                                                     std::optional<autodiff::Allowance>& allowance,
                                                     runtime::Context& context) {
  std::unique_ptr<ir::Program> copy = program.Clone();
  const auto poll = [&] { return context.Poll(); };
  autodiff::Effort effort(program, poll);
  EDDY_RETURN_IF_ERROR(autodiff::ExpandGradients(*copy, allowance, effort));
  EDDY_RETURN_IF_ERROR(passes::Lower(*copy));
  EDDY_RETURN_IF_ERROR(context.Poll());
  return copy;
}

absl::StatusOr<std::unique_ptr<const runtime::Plan>> Prepare(const ir::Program& program, runtime::Context& context) {
  std::optional<autodiff::Allowance> no_budget;
  EDDY_ASSIGN_OR_RETURN(const std::unique_ptr<ir::Program> lowered, Lowered(program, no_budget, context));
  passes::StripGradientRules(*lowered, [](const ir::Op&) { return true; });
  EDDY_RETURN_IF_ERROR(passes::Optimize(*lowered, passes::Hoisting::kAll));
  passes::Fuse(*lowered);
  passes::MarkLoopProducts(*lowered);
  return runtime::Plan::Make(lowered->Clone(), context);
}

absl::Status FinishResults(Values& results, runtime::Context& context) {
  for (runtime::Value& result : results) {
    if (auto* tensor = std::get_if<runtime::Tensor>(&result))
      EDDY_RETURN_IF_ERROR(runtime::MakeRowMajor(*tensor, context.stream()));
  }
  return context.stream().Synchronize();
}

absl::StatusOr<std::unique_ptr<Function>> Function::Load(std::unique_ptr<const ir::Program> program,
                                                         runtime::Context& context) {
  auto function = std::make_unique<Function>();
  EDDY_ASSIGN_OR_RETURN(function->reservation_, kernels::Reservation::Make(context.account(), program->ByteSize()));
  EDDY_ASSIGN_OR_RETURN(function->plan_, Prepare(*program, context));
  for (int i = 0; i < std::ssize(program->input_names); ++i) function->inputs_by_name_[program->input_names[i]] = i;
  function->parameters_.resize(program->input_names.size());
  function->source_ = std::move(program);
  return function;
}

absl::Status Function::BindParameters(Values parameters, runtime::Context& context) {
  for (int i = 0; i < input_count(); ++i) {
    if (!runtime::IsAbsent(parameters[i]))
      EDDY_RETURN_IF_ERROR(runtime::ConformInput(*source_, i, parameters[i], context));
  }
  parameters_ = std::move(parameters);
  return absl::OkStatus();
}

absl::StatusOr<int> Function::FindInput(std::string_view name) const {
  if (const auto found = inputs_by_name_.find(name); found != inputs_by_name_.end()) return found->second;
  return Error(Reason::kInvalidInput, "the program has no input ", Quoted(name),
               "; its inputs are: ", Printable(absl::StrJoin(source_->input_names, ", "), 400));
}

absl::Status Function::CompleteInputs(Values& inputs, runtime::Context& context) const {
  for (int i = 0; i < input_count(); ++i) {
    if (!runtime::IsAbsent(inputs[i])) continue;
    if (!IsParameter(i))
      return Error(Reason::kInvalidInput, "the input ", Quoted(source_->input_names[i]), " is missing");
    inputs[i] = parameters_[i];
  }
  return runtime::ConformInputs(*source_, inputs, context);
}

absl::StatusOr<Values> Function::Run(Values inputs, runtime::Context& context, runtime::EmitSink emit) const {
  EDDY_RETURN_IF_ERROR(CompleteInputs(inputs, context));
  context.BeginPhase("run");
  EDDY_ASSIGN_OR_RETURN(Values outputs, plan_->Run(std::move(inputs), context, emit));
  EDDY_RETURN_IF_ERROR(FinishResults(outputs, context));
  return outputs;
}

}  // namespace eddy::engine
