#include "core/engine/function.h"

#include "absl/strings/str_join.h"
#include "core/autodiff/expand.h"
#include "core/engine/numerics_check.h"
#include "core/passes/lower.h"
#include "core/passes/optimize.h"
#include "core/passes/place.h"
#include "core/passes/strip.h"
#include "core/runtime/conform.h"

namespace eddy::engine {
namespace {

absl::Status Lower(ir::Program& program, std::optional<autodiff::Allowance>& allowance, bool will_be_split,
                   runtime::Context& context) {
  autodiff::Effort effort(program);
  // The composites that autodiff writes have no gradient rules of their own.
  const auto keeps = [&](bool is_differentiated) {
    return [&context, is_differentiated](const ir::Op& op) {
      return context.device().Claims(op) && !(is_differentiated && op.info().Has(ir::kPlumbing));
    };
  };
  EDDY_RETURN_IF_ERROR(autodiff::ExpandGradients(program, allowance, effort, keeps(true)));
  return passes::Lower(program, keeps(will_be_split));
}

std::unique_ptr<ir::Program> CopyOfSource(const ir::Program& source, const runtime::Context& context) {
  std::unique_ptr<ir::Program> copy = source.Clone();
  if (context.is_discrete()) passes::PlaceOps(*copy);
  return copy;
}

// With `probes` it inserts those, and describes them there.
absl::StatusOr<std::unique_ptr<const runtime::Plan>> MakePlan(std::unique_ptr<ir::Program> program,
                                                              runtime::Context& context,
                                                              const std::vector<bool>& inputs_on_device,
                                                              passes::Probes* probes = nullptr) {
  std::optional<autodiff::Allowance> no_budget;
  EDDY_RETURN_IF_ERROR(Lower(*program, no_budget, /*will_be_split=*/false, context));
  passes::StripGradientRules(*program, [](const ir::Op&) { return true; });
  if (probes != nullptr) {
    // A probe would keep dead code alive.
    EDDY_RETURN_IF_ERROR(passes::SimplifyAndShare(*program));
    EDDY_ASSIGN_OR_RETURN(*probes, passes::InsertProbes(*program));
  }
  EDDY_RETURN_IF_ERROR(passes::Optimize(*program, passes::Hoisting::kAll));
  if (context.is_discrete()) {
    passes::PlaceValues(*program, inputs_on_device);
    passes::Fuse(*program, passes::HalfTypes::kFused);
  } else {
    passes::Fuse(*program);
    passes::MarkLoopProducts(*program);
  }
  program = program->Clone();
  return runtime::Plan::Make(std::move(program), context);
}

absl::StatusOr<std::unique_ptr<const CheckedPlan>> MakeCheckedPlan(std::unique_ptr<ir::Program> program,
                                                                   runtime::Context& context,
                                                                   const std::vector<bool>& inputs_on_device) {
  auto checked = std::make_unique<CheckedPlan>();
  EDDY_ASSIGN_OR_RETURN(checked->plan, MakePlan(std::move(program), context, inputs_on_device, &checked->probes));
  return checked;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ir::Program>> Lowered(const ir::Program& source,
                                                     std::optional<autodiff::Allowance>& allowance,
                                                     runtime::Context& context) {
  std::unique_ptr<ir::Program> copy = CopyOfSource(source, context);
  EDDY_RETURN_IF_ERROR(Lower(*copy, allowance, /*will_be_split=*/true, context));
  return copy;
}

absl::StatusOr<std::unique_ptr<const runtime::Plan>> PlanHalf(const ir::Program& half, runtime::Context& context,
                                                              const std::vector<bool>& inputs_on_device) {
  return MakePlan(half.Clone(), context, inputs_on_device);
}

absl::StatusOr<std::unique_ptr<const CheckedPlan>> PlanCheckedHalf(const ir::Program& half, runtime::Context& context,
                                                                   const std::vector<bool>& inputs_on_device) {
  return MakeCheckedPlan(half.Clone(), context, inputs_on_device);
}

absl::Status FinishResults(Values& results, runtime::Context& context) {
  for (runtime::Value& result : results) {
    auto* tensor = std::get_if<runtime::Tensor>(&result);
    if (tensor == nullptr) continue;
    EDDY_RETURN_IF_ERROR(runtime::MakeRowMajor(*tensor, context.stream()));
    EDDY_RETURN_IF_ERROR(runtime::Settle(*tensor, context.stream()));
  }
  return context.stream().Synchronize();
}

absl::StatusOr<std::unique_ptr<Function>> Function::Load(Reader read, runtime::Context& context) {
  const auto load = [&]() -> absl::StatusOr<std::unique_ptr<Function>> {
    auto function = std::make_unique<Function>();
    EDDY_ASSIGN_OR_RETURN(function->source_, read());
    EDDY_ASSIGN_OR_RETURN(function->plan_, MakePlan(CopyOfSource(function->source(), context), context, {}));
    const std::vector<std::string>& names = function->source().input_names;
    for (int i = 0; i < std::ssize(names); ++i) function->inputs_by_name_[names[i]] = i;
    function->parameters_.resize(names.size());
    return function;
  };
  EDDY_ASSIGN_OR_RETURN(auto loaded, runtime::MakeSupervised(context, load));
  loaded.value->charge_ = std::move(loaded.charge);
  return std::move(loaded.value);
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
  EDDY_ASSIGN_OR_RETURN(Values outputs, context.checks_numerics() ? RunChecked(std::move(inputs), context, emit)
                                                                  : plan_->Run(std::move(inputs), context, emit));
  EDDY_RETURN_IF_ERROR(FinishResults(outputs, context));
  return outputs;
}

absl::StatusOr<Values> Function::RunChecked(Values inputs, runtime::Context& context, runtime::EmitSink emit) const {
  NumericsCheck check(*this, context);
  EDDY_RETURN_IF_ERROR(check.Inputs(inputs));
  const auto build = [&] { return MakeCheckedPlan(CopyOfSource(source(), context), context, {}); };
  EDDY_ASSIGN_OR_RETURN(const auto checked, checked_.Get({}, context, build));
  return check.Run(*checked, NumericsCheck::Phase::kRun, std::move(inputs), emit);
}

}  // namespace eddy::engine
