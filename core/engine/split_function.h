// A loaded program's forward and backward halves.
#ifndef EDDY_CORE_ENGINE_SPLIT_FUNCTION_H_
#define EDDY_CORE_ENGINE_SPLIT_FUNCTION_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/autodiff/split.h"
#include "core/engine/function.h"
#include "core/engine/mask_cache.h"

namespace eddy::engine {

class NumericsCheck;

// What one forward keeps for its backward.
struct SavedState {
  Values values;
  // What the cotangents must be like: for a tensor zeros of its shape, and for an array the output itself.
  Values outputs;
  // The bytes that `values` hold beyond the call's inputs and outputs.
  int64_t nbytes = 0;
};

struct SplitOptions {
  std::vector<std::string> wrt;
  // Those of `wrt` whose gradients are rows. Their indices follow all the gradients, wherever those are returned.
  std::vector<std::string> sparse;
  std::optional<int64_t> memory_budget;
};

// Thread-safe.
class SplitFunction {
 public:
  static absl::StatusOr<std::unique_ptr<const SplitFunction>> Make(std::shared_ptr<const Function> function,
                                                                   const SplitOptions& options,
                                                                   runtime::Context& context);

  const Function& function() const { return *function_; }
  const std::vector<autodiff::SavedValue>& saved_values() const { return whole_->split.saved; }
  const ir::Program& forward_program() const { return *whole_->split.forward; }
  // For a cotangent of every floating-point output. Its inputs are the saved values, and then those cotangents.
  const ir::Program& backward_program() const { return *backward_program_; }

  // Returns the outputs.
  absl::StatusOr<Values> Forward(Values inputs, runtime::Context& context, runtime::EmitSink emit,
                                 SavedState& saved) const;
  // Takes a cotangent for each output, which may be absent, and returns the gradients.
  absl::StatusOr<Values> Backward(SavedState saved, Values cotangents, runtime::Context& context,
                                  runtime::EmitSink emit) const;
  // Both, saving only what the supplied cotangents need. With no cotangents at all, that of output 0 is ones.
  absl::StatusOr<std::pair<Values, Values>> ValueAndGrad(Values inputs, Values cotangents, runtime::Context& context,
                                                         runtime::EmitSink emit) const;

  size_t gradient_count() const { return task_.wrt.size(); }
  absl::Status CheckCotangentCount(int64_t count) const;

 private:
  // The split for the outputs that may get a cotangent.
  struct Halves {
    std::vector<int> seeded;
    autodiff::Split split;
    std::unique_ptr<const runtime::Plan> forward;
    mutable MaskCache<runtime::Plan> backward;
    // Made when a call first asks for them. Forward's one mask is empty.
    mutable MaskCache<CheckedPlan> checked_forward, checked_backward;
  };

  absl::Status Derive(runtime::Context& context);
  absl::StatusOr<std::unique_ptr<const Halves>> MakeHalves(const std::vector<bool>& seeded,
                                                           runtime::Context& context) const;
  // `check` is null unless the call checks its numerics.
  absl::StatusOr<Values> RunForward(const Halves& halves, Values inputs, runtime::Context& context,
                                    runtime::EmitSink emit, bool measure, SavedState& saved,
                                    NumericsCheck* check) const;
  absl::StatusOr<Values> RunBackward(const Halves& halves, SavedState saved, Values cotangents,
                                     runtime::Context& context, runtime::EmitSink emit, NumericsCheck* check) const;
  absl::Status Choose(const SplitOptions& options);
  absl::Status RequireFloatOutput(int index) const;

  // The entries of the caches have charges of their own.
  runtime::HeapCharge charge_;
  std::shared_ptr<const Function> function_;
  // For all of the split but its outputs.
  autodiff::Task task_;
  std::unique_ptr<const ir::Program> lowered_;
  std::vector<bool> float_outputs_;
  std::shared_ptr<const Halves> whole_;
  std::unique_ptr<const ir::Program> backward_program_;
  mutable MaskCache<Halves> partial_;
};

}  // namespace eddy::engine

#endif  // EDDY_CORE_ENGINE_SPLIT_FUNCTION_H_
