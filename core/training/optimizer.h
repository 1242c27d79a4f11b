// From a mean gradient to new weights.
#ifndef EDDY_CORE_TRAINING_OPTIMIZER_H_
#define EDDY_CORE_TRAINING_OPTIMIZER_H_

#include <memory>
#include <optional>
#include <vector>

#include "core/training/figures.h"
#include "core/training/rule.h"
#include "core/training/schedule.h"
#include "core/training/weights.h"

namespace eddy::training {

// All that a step changes.
struct State {
  Weights weights;
  engine::Values slots;
  // Of the steps that are done.
  int64_t skipped_steps = 0;
};

struct OptimizerOptions {
  std::unique_ptr<const Rule> rule;
  double learning_rate = 0;
  Schedule schedule;
  std::optional<double> max_gradient_norm;
};

// What one step would do.
struct Update {
  double learning_rate = 0, gradient_norm = 0;
  // Empty if the step is to be skipped.
  engine::Values results;
};

// A step has two parts. The first is one program, which does all the arithmetic and changes nothing, so that it may
// fail or be given up. The second only swaps tensors, and writes a sparse parameter's rows in place. Thread-safe.
class Optimizer {
 public:
  static absl::StatusOr<Optimizer> Make(OptimizerOptions options, const Parameters& parameters,
                                        runtime::Context& context);

  // The rule's, and then the master copies.
  const std::vector<Slot>& slots() const { return slots_; }
  absl::StatusOr<engine::Values> FirstSlots(const Weights& weights, runtime::Context& context) const;

  // `gradients` and `next_states` are as an Averager gives them; the second may be empty. `figures` gets the emits.
  absl::StatusOr<Update> Propose(const State& state, engine::Values gradients, const engine::Values& next_states,
                                 Figures& figures, runtime::Context& context) const;

  // Copies those tensors that Apply will write to and that others share. It changes no value.
  absl::Status Unshare(State& state, runtime::Context& context) const;
  // This also counts the step. It must not be interrupted or refused memory: a failure leaves the state spoilt.
  absl::Status Apply(Update update, State& state, runtime::Context& context) const;

 private:
  // A tensor of the state, which the program takes and gives.
  struct Target {
    template <typename S>
    auto& In(S& state) const {
      return (is_slot ? state.slots : state.weights.values)[index];
    }

    bool is_slot;
    int index;
    ir::Type type;
    // The output that says which rows are given, or -1 if all are.
    int indices = -1;
  };

  absl::Status WriteStep(const Rule& rule, const Parameters& parameters, std::optional<double> max_norm,
                         runtime::Context& context);
  absl::Status WriteRowUpdate(runtime::Context& context);

  double learning_rate_ = 0;
  Schedule schedule_;
  std::vector<Slot> slots_;
  // The trained parameters, the slots, and the parameters that are states.
  std::vector<Target> targets_;
  size_t trained_count_ = 0;
  Function step_, write_rows_;
};

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_OPTIMIZER_H_
