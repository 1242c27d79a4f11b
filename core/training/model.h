// A job's program, with the role of each input and output.
#ifndef EDDY_CORE_TRAINING_MODEL_H_
#define EDDY_CORE_TRAINING_MODEL_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/split_function.h"
#include "core/training/figures.h"
#include "core/training/program_writer.h"
#include "core/training/weights.h"

namespace eddy::training {

// training.proto explains these.
struct ModelOptions {
  std::vector<std::string> frozen, sparse;
  std::map<std::string, std::string> state;
  std::string key_input, step_input;
  std::optional<int64_t> memory_budget;
};

// What one batch adds to a step.
struct Contribution {
  // Each is a term for an Averager. The states are empty if a client found the gradients.
  engine::Values gradients, states;
  Figures figures;
  double weight = 1;
  // For whoever keeps it: pays for all of it but the tensors' elements.
  std::shared_ptr<const kernels::Reservation> room;
};

// A key that differs for any other seed or number.
int64_t DeriveKey(int64_t seed, int64_t number);

// Thread-safe.
class Model {
 public:
  // `types` has those of the parameters, by name.
  static absl::StatusOr<Model> Make(Function function, const std::map<std::string, ir::Type>& types,
                                    ModelOptions options, runtime::Context& context);

  const Function& function() const { return function_; }
  const std::shared_ptr<const Parameters>& parameters() const { return parameters_; }

  // Supplies what the job does, for its own program or another, and checks all the inputs.
  absl::Status Complete(const engine::Function& function, engine::Values& inputs, const Weights& weights, int64_t key,
                        runtime::Context& context) const;

  absl::StatusOr<Contribution> Differentiate(engine::Values batch, const Weights& weights, int64_t key,
                                             runtime::Context& context) const;
  // `function` must pass CheckLoss.
  absl::StatusOr<Figures> Evaluate(const engine::Function& function, engine::Values batch, const Weights& weights,
                                   int64_t key, runtime::Context& context) const;

 private:
  absl::Status AssignRoles(const std::map<std::string, ir::Type>& types);
  absl::Status NoteOutputs(const engine::Function& function, const engine::Values& outputs, Figures& figures,
                           runtime::Context& context) const;

  Function function_;
  ModelOptions options_;
  std::shared_ptr<const Parameters> parameters_;
  std::shared_ptr<const engine::SplitFunction> split_;
  // For each parameter that is a state.
  std::vector<int> state_outputs_;
  std::vector<bool> is_state_output_;
};

// Fails unless output 0 is a floating-point scalar.
absl::Status CheckLoss(const engine::Function& function);

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_MODEL_H_
