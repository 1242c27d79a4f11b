// Weighted means of gradients, or of states.
#ifndef EDDY_CORE_TRAINING_AVERAGER_H_
#define EDDY_CORE_TRAINING_AVERAGER_H_

#include <vector>

#include "core/autodiff/rows.h"
#include "core/training/program_writer.h"
#include "core/training/weights.h"

namespace eddy::training {

// A term has a tensor for each parameter, and then the indices of each sparse one, as a split gives its gradients.
// Sums and means are in f32 for half types. Of tensors that are not floating-point, the last counts. Thread-safe.
class Averager {
 public:
  // A copy is cheap, and is not affected by what is added to the original.
  class Sum {
   public:
    bool empty() const { return weight_ == 0; }
    double weight() const { return weight_; }

   private:
    friend class Averager;
    engine::Values values_;
    double weight_ = 0;
    // Then `values_` is the one term so far, as it came.
    bool is_one_term_ = false;
  };

  static absl::StatusOr<Averager> Make(std::vector<Parameter> parameters, runtime::Context& context);

  // Checks a term that comes from outside, and sorts and merges its rows.
  absl::StatusOr<engine::Values> Admit(engine::Values term, runtime::Context& context) const;
  absl::StatusOr<bool> IsFinite(const engine::Values& term, runtime::Context& context) const;
  // A failure spoils the sum.
  absl::Status Add(Sum& sum, engine::Values term, double weight, runtime::Context& context) const;
  // For a sum that is not empty.
  absl::StatusOr<engine::Values> Mean(Sum sum, runtime::Context& context) const;

  const std::vector<Parameter>& parameters() const { return parameters_; }
  // Between a sum that is not empty and its tensors, which are a term in wide types. The rows of the second may repeat.
  absl::StatusOr<engine::Values> Total(Sum sum, runtime::Context& context) const;
  absl::StatusOr<Sum> FromTotal(engine::Values total, double weight, runtime::Context& context) const;

 private:
  absl::Status Scale(Sum& sum, runtime::Context& context) const;
  absl::StatusOr<engine::Values> AddTo(engine::Values total, engine::Values term, double weight,
                                       runtime::Context& context) const;

  std::vector<Parameter> parameters_;
  Function admit_, greatest_, add_, divide_;
  // Null unless some parameter is sparse.
  Function merge_;
};

// Gives a program the inputs of one term. A dense parameter has no indices.
std::vector<autodiff::Rows> TermInputs(ProgramWriter& writer, const std::vector<Parameter>& parameters,
                                       std::string_view prefix, bool is_wide);

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_AVERAGER_H_
