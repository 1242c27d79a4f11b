// A job's parameters, and their values at one step.
#ifndef EDDY_CORE_TRAINING_WEIGHTS_H_
#define EDDY_CORE_TRAINING_WEIGHTS_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/engine/function.h"

namespace eddy::training {

struct Parameter {
  enum class Role { kTrained, kFrozen, kState };

  std::string name;
  // A tensor with static sizes.
  ir::Type type;
  Role role = Role::kTrained;
  bool is_sparse = false;
};

class Parameters {
 public:
  explicit Parameters(std::vector<Parameter> all);

  const std::vector<Parameter>& all() const { return all_; }
  // A position in all(), or -1.
  int Find(std::string_view name) const;
  std::vector<Parameter> WithRole(Parameter::Role role) const;

 private:
  const std::vector<Parameter> all_;
  absl::flat_hash_map<std::string_view, int> by_name_;
};

// A copy shares the tensors, and so keeps them from being updated in place.
struct Weights {
  // Gives the function's absent inputs the weights of their names. Fails if it has no input of such a name.
  absl::Status Supply(const engine::Function& function, engine::Values& inputs) const;

  std::shared_ptr<const Parameters> parameters;
  engine::Values values;
  // How many steps are done.
  int64_t step = 0;
};

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_WEIGHTS_H_
