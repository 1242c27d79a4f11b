// Finds a call's first NaN or new infinity, and words the error.
#ifndef EDDY_CORE_ENGINE_NUMERICS_CHECK_H_
#define EDDY_CORE_ENGINE_NUMERICS_CHECK_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/autodiff/halves.h"
#include "core/engine/function.h"
#include "core/passes/probes.h"

namespace eddy::engine {

// It takes and gives the same values as the plan without probes, so a checked half can follow an unchecked one.
struct CheckedPlan {
  std::unique_ptr<const runtime::Plan> plan;
  passes::Probes probes;
};

// For one call. Each method fails with NOT_FINITE at what it finds.
class NumericsCheck {
 public:
  enum class Phase { kRun, kForward, kBackward };

  NumericsCheck(const Function& function, runtime::Context& context) : function_(function), context_(context) {}

  // Minus infinity may be a mask, so it is only named once it seems to have done harm.
  absl::Status Inputs(const Values& inputs);
  // Of a forward in an earlier call, which may not have been checked. The table must outlive this.
  absl::Status Saved(absl::Span<const autodiff::SavedValue> table, const Values& values);
  absl::Status Cotangent(int output, const runtime::Value& cotangent);

  absl::StatusOr<Values> Run(const CheckedPlan& checked, Phase phase, Values inputs, runtime::EmitSink emit);

  // For what no probe sees: the sums within a gradient array.
  absl::Status Gradient(int input, const runtime::Value& gradient);

 private:
  std::string NameOfInput(int input) const;
  absl::Status Input(int input, const runtime::Value& value);
  absl::Status Outputs(const Values& outputs);
  // `report` is all that a probe has emitted.
  absl::Status Judge(const passes::Probes& probes, Phase phase, const Values& report);
  absl::StatusOr<std::string> NoteOnSaved();

  const Function& function_;
  runtime::Context& context_;
  // The first input with minus infinity.
  std::optional<int> mask_;
  absl::Span<const autodiff::SavedValue> saved_table_;
  Values saved_;
};

}  // namespace eddy::engine

#endif  // EDDY_CORE_ENGINE_NUMERICS_CHECK_H_
