// A model and its optimiser: all the arithmetic of a job.
#ifndef EDDY_CORE_TRAINING_TRAINER_H_
#define EDDY_CORE_TRAINING_TRAINER_H_

#include <map>
#include <string>

#include "core/training/averager.h"
#include "core/training/model.h"
#include "core/training/optimizer.h"

namespace eddy::training {

// The contributions to one step, summed. A copy is cheap, and is not affected by what is added to the original.
struct Tally {
  Averager::Sum gradients, states;
  Figures figures;
  double weight = 0;
  int count = 0;
};

using NamedValues = std::map<std::string, runtime::Value>;

// Thread-safe.
class Trainer {
 public:
  // Only the types of the parameters matter.
  static absl::StatusOr<Trainer> Make(Function function, const NamedValues& parameters, ModelOptions model,
                                      OptimizerOptions optimizer, runtime::Context& context);

  const Model& model() const { return model_; }
  const Optimizer& optimizer() const { return optimizer_; }
  const Averager& gradients() const { return gradients_; }
  const Averager& states() const { return states_; }

  // The state at step 0, from those parameters. Slots that are not given start as the optimiser says.
  absl::StatusOr<State> StateFrom(const NamedValues& parameters, const NamedValues& slots,
                                  runtime::Context& context) const;

  // Checks a client's own gradients, with the indices of the sparse ones, and makes a term of them.
  absl::StatusOr<engine::Values> AdmitGradients(const NamedValues& values, const NamedValues& indices,
                                                runtime::Context& context) const;

  absl::Status CheckFinite(const Contribution& contribution, runtime::Context& context) const;
  // A failure spoils the tally.
  absl::Status Add(Tally& tally, Contribution contribution, runtime::Context& context) const;
  // It takes the tally's sums. With none, the step is to be skipped.
  absl::StatusOr<Update> Propose(const State& state, Tally& tally, runtime::Context& context) const;

 private:
  Model model_;
  Optimizer optimizer_;
  Averager gradients_, states_;
};

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_TRAINER_H_
