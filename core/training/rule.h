// What an optimiser does with its gradients, written as IR.
#ifndef EDDY_CORE_TRAINING_RULE_H_
#define EDDY_CORE_TRAINING_RULE_H_

#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/training/program_writer.h"
#include "core/training/weights.h"

namespace eddy::training {

// One tensor of an optimiser's state.
struct Slot {
  std::string name;
  ir::Type type;
  double initial = 0;
  // The position among the trained parameters of the one whose shape it has, and whose rows it shares; or -1.
  int follows = -1;
};

class Rule {
 public:
  // All parameters and gradients are f32 or f64.
  struct Values {
    // The number of this update, from 1, as i64.
    ir::Value* step;
    Term learning_rate;
    std::vector<Term> parameters, gradients;
    ir::Values slots;
  };

  virtual ~Rule() = default;

  // Whether it treats each element alone, and so can be given only some rows.
  virtual bool is_elementwise() const = 0;
  virtual absl::StatusOr<std::vector<Slot>> SlotsFor(const std::vector<Parameter>& trained) const = 0;
  // Replaces the parameters and the slots by their next values.
  virtual void Write(const std::vector<Parameter>& trained, Values& values) const = 0;
};

struct WeightDecay {
  double rate = 0;
  absl::flat_hash_set<std::string> exempt;
};

// These follow PyTorch's formulas. Each fails for a setting that is out of range.
using NewRule = absl::StatusOr<std::unique_ptr<const Rule>>;
NewRule Sgd(double momentum, bool nesterov, WeightDecay decay);
NewRule Adam(double beta1, double beta2, double epsilon, bool is_decoupled, WeightDecay decay);
NewRule Adagrad(double epsilon, double initial_accumulator, WeightDecay decay);
// For a verified program, whose inputs and outputs are as optimizer.proto says.
NewRule CustomRule(std::unique_ptr<const ir::Program> program);

// Fails unless 0 <= `value` < `end`.
absl::Status CheckSetting(std::string_view name, double value, double end = std::numeric_limits<double>::infinity());

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_RULE_H_
