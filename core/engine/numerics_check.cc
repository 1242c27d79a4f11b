#include "core/engine/numerics_check.h"

#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/engine/non_finite.h"

namespace eddy::engine {
namespace {

using passes::Probes;
using runtime::Value;

int64_t Number(const Value& value) { return std::get<runtime::Tensor>(value).immediate.As<int64_t>(); }

std::string_view NameOfPhase(NumericsCheck::Phase phase) {
  constexpr std::string_view kNames[] = {"the run", "forward", "backward"};
  return kNames[static_cast<int>(phase)];
}

// Empty outside all loops.
std::string WordTrips(const Probes& probes, const Probes::Probe& probe, absl::Span<const Value> trips) {
  // The message has to fit in a response's metadata.
  constexpr size_t kMostPlaces = 6;
  std::vector<std::string> parts(trips.size());
  int index = probe.loop;
  for (size_t level = trips.size(); level-- > 0; index = probes.loops[index].outer) {
    const Probes::Loop& loop = probes.loops[index];
    parts[level] = absl::StrCat("trip ", Number(trips[level]));
    if (level < kMostPlaces && !loop.file.empty())
      absl::StrAppend(&parts[level], " of the loop at ", loop.file, ":", loop.line);
  }
  if (probe.has_uncounted_loops) parts.emplace_back("a trip that cannot be told under a memory budget");
  return parts.empty() ? "" : absl::StrCat(", on ", absl::StrJoin(parts, ", "));
}

}  // namespace

std::string NumericsCheck::NameOfInput(int input) const {
  return absl::StrCat(function_.IsParameter(input) ? "the parameter " : "the input ",
                      Quoted(function_.source().input_names[input]));
}

absl::Status NumericsCheck::Input(int input, const Value& value) {
  EDDY_ASSIGN_OR_RETURN(const NonFinite found, FindNonFinite(value, context_));
  if (found > NonFinite::kMinusInfinity) return Error(Reason::kNotFinite, NameOfInput(input), " holds ", Name(found));
  if (found == NonFinite::kMinusInfinity && !mask_.has_value()) mask_ = input;
  return absl::OkStatus();
}

absl::Status NumericsCheck::Inputs(const Values& inputs) {
  for (int i = 0; i < std::ssize(inputs); ++i) EDDY_RETURN_IF_ERROR(Input(i, inputs[i]));
  return absl::OkStatus();
}

absl::Status NumericsCheck::Saved(absl::Span<const autodiff::SavedValue> table, const Values& values) {
  saved_table_ = table;
  saved_ = values;
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i].role != autodiff::SavedValue::Role::kInput) continue;
    EDDY_RETURN_IF_ERROR(Input(table[i].index, std::exchange(saved_[i], {})));
  }
  return absl::OkStatus();
}

absl::Status NumericsCheck::Cotangent(int output, const Value& cotangent) {
  EDDY_ASSIGN_OR_RETURN(const NonFinite found, FindNonFinite(cotangent, context_));
  if (found == NonFinite::kNothing) return absl::OkStatus();
  return Error(Reason::kNotFinite, "the cotangent of output ", output, " holds ", Name(found));
}

absl::Status NumericsCheck::Gradient(int input, const Value& gradient) {
  EDDY_ASSIGN_OR_RETURN(const NonFinite found, FindNonFinite(gradient, context_));
  if (found == NonFinite::kNothing) return absl::OkStatus();
  return Error(Reason::kNotFinite, "the gradient of ", NameOfInput(input), " holds ", Name(found),
               ", although each op's own gradient in backward was finite");
}

// Forward's middles follow them.
absl::Status NumericsCheck::Outputs(const Values& outputs) {
  for (size_t i = 0; i < function_.source().body().results.size(); ++i) {
    EDDY_ASSIGN_OR_RETURN(const NonFinite found, FindNonFinite(outputs[i], context_));
    if (found == NonFinite::kNaN)
      return Error(Reason::kNotFinite, "output ", i, " holds a NaN that no op was seen to make, such as a constant's");
    if (found != NonFinite::kNothing && mask_.has_value())
      return Error(Reason::kNotFinite, NameOfInput(*mask_), " holds an infinity, and so does output ", i);
  }
  return absl::OkStatus();
}

absl::StatusOr<Values> NumericsCheck::Run(const CheckedPlan& checked, Phase phase, Values inputs,
                                          runtime::EmitSink emit) {
  const Probes& probes = checked.probes;
  Values report;
  const auto listen = [&](std::string_view name, Value value) -> absl::Status {
    if (name != probes.name) return emit(name, std::move(value));
    report.push_back(std::move(value));
    const Probes::Probe& probe = probes.all[Number(report[0])];
    if (std::ssize(report) < 2 + probe.trips + probe.operands) return absl::OkStatus();
    return Judge(probes, phase, std::exchange(report, {}));
  };
  EDDY_ASSIGN_OR_RETURN(Values results, checked.plan->Run(std::move(inputs), context_, listen));
  if (phase != Phase::kBackward) EDDY_RETURN_IF_ERROR(Outputs(results));
  return results;
}

absl::Status NumericsCheck::Judge(const Probes& probes, Phase phase, const Values& report) {
  const Probes::Probe& probe = probes.all[Number(report[0])];
  EDDY_ASSIGN_OR_RETURN(const NonFinite made, FindNonFinite(report[1 + probe.trips], context_));
  bool was_given_one = false;
  for (const Value& operand : absl::MakeConstSpan(report).last(probe.operands)) {
    EDDY_ASSIGN_OR_RETURN(const NonFinite found, FindNonFinite(operand, context_, NonFinite::kMinusInfinity));
    was_given_one = found != NonFinite::kNothing;
    if (was_given_one) break;
  }
  if (made != NonFinite::kNaN && was_given_one) return absl::OkStatus();

  EDDY_ASSIGN_OR_RETURN(std::string notes, NoteOnSaved());
  if (mask_.has_value() && (was_given_one || probe.is_gradient))
    absl::StrAppend(&notes, "; ", NameOfInput(*mask_), " holds an infinity");
  return Error(Reason::kNotFinite, probe.is_gradient ? "the gradient of " : "", ir::Info(probe.origin).name, " made ",
               Name(made), " in ", NameOfPhase(phase),
               WordTrips(probes, probe, absl::MakeConstSpan(report).subspan(1, probe.trips)), notes);
}

// A saved value may be a mask, or have been hoisted and never be used, so by itself it fails no call.
absl::StatusOr<std::string> NumericsCheck::NoteOnSaved() {
  for (size_t i = 0; i < saved_.size(); ++i) {
    EDDY_ASSIGN_OR_RETURN(const NonFinite found, FindNonFinite(saved_[i], context_));
    if (found == NonFinite::kNothing) continue;
    const autodiff::SavedValue& row = saved_table_[i];
    return absl::StrCat("; forward had saved ", Name(found),
                        row.file.empty() ? "" : absl::StrCat(" from ", Printable(row.file, 400), ":", row.line),
                        ", so check forward too");
  }
  return "";
}

}  // namespace eddy::engine
