// A loaded program.
#ifndef EDDY_CORE_ENGINE_FUNCTION_H_
#define EDDY_CORE_ENGINE_FUNCTION_H_

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/autodiff/halves.h"
#include "core/engine/mask_cache.h"
#include "core/ir/program.h"
#include "core/runtime/plan.h"
#include "core/runtime/supervision.h"

namespace eddy::engine {

struct CheckedPlan;

// By position; a value that is not given is absent.
using Values = std::vector<runtime::Value>;

// This and the next two are for work under runtime::Supervise.
// A copy of a program as it was submitted, with its inner gradients expanded under the allowance, and lowered. It can
// be split.
absl::StatusOr<std::unique_ptr<ir::Program>> Lowered(const ir::Program& source,
                                                     std::optional<autodiff::Allowance>& allowance,
                                                     runtime::Context& context);

// Lowers, optimises and plans a copy of a half of a split. The inputs that are likely to be scalars in a discrete
// device's memory may be named.
absl::StatusOr<std::unique_ptr<const runtime::Plan>> PlanHalf(const ir::Program& half, runtime::Context& context,
                                                              const std::vector<bool>& inputs_on_device = {});
// The same with probes for what is not finite.
absl::StatusOr<std::unique_ptr<const CheckedPlan>> PlanCheckedHalf(const ir::Program& half, runtime::Context& context,
                                                                   const std::vector<bool>& inputs_on_device = {});

// Gives each tensor its own row-major elements, brings scalars to the host, and waits until all are computed.
absl::Status FinishResults(Values& results, runtime::Context& context);

// Immutable once its parameters are bound, and then safe to share between threads.
class Function {
 public:
  // Gives a verified program, which it has made itself, so that its memory is measured.
  using Reader = absl::FunctionRef<absl::StatusOr<std::unique_ptr<ir::Program>>()>;

  // Reads and plans under runtime::Supervise. All that the function holds stays charged to the context's account.
  static absl::StatusOr<std::unique_ptr<Function>> Load(Reader read, runtime::Context& context);

  // Sets the values of the inputs that a call leaves out.
  absl::Status BindParameters(Values parameters, runtime::Context& context);

  // As it was submitted.
  const ir::Program& source() const { return *source_; }

  int input_count() const { return static_cast<int>(parameters_.size()); }
  absl::StatusOr<int> FindInput(std::string_view name) const;
  // By input; absent for one that is not bound.
  const Values& parameters() const { return parameters_; }
  bool IsParameter(int input) const { return !runtime::IsAbsent(parameters_[input]); }

  // Fills in the parameters, and checks every input.
  absl::Status CompleteInputs(Values& inputs, runtime::Context& context) const;

  absl::StatusOr<Values> Run(Values inputs, runtime::Context& context, runtime::EmitSink emit) const;

 private:
  absl::StatusOr<Values> RunChecked(Values inputs, runtime::Context& context, runtime::EmitSink emit) const;

  runtime::HeapCharge charge_;
  std::unique_ptr<const ir::Program> source_;
  std::unique_ptr<const runtime::Plan> plan_;
  // Made when a call first asks for it. Its one mask is empty.
  mutable MaskCache<CheckedPlan> checked_;
  absl::flat_hash_map<std::string_view, int> inputs_by_name_;
  Values parameters_;
};

}  // namespace eddy::engine

#endif  // EDDY_CORE_ENGINE_FUNCTION_H_
