// Learning rates that change with the step. optimizer.proto defines them.
#ifndef EDDY_CORE_TRAINING_SCHEDULE_H_
#define EDDY_CORE_TRAINING_SCHEDULE_H_

#include <variant>
#include <vector>

#include "core/training/program_writer.h"

namespace eddy::training {

struct Schedule {
  struct Decay {
    bool is_cosine;
    int64_t steps;
    double final_factor;
  };
  struct Exponential {
    int64_t steps;
    double factor;
    bool is_staircase;
  };
  struct Piecewise {
    std::vector<int64_t> boundaries;
    std::vector<double> factors;
  };

  absl::Status Check() const;
  // For the step after so many.
  absl::StatusOr<double> Factor(int64_t steps_done, runtime::Context& context) const;

  int64_t warmup_steps = 0;
  std::variant<std::monostate, Decay, Exponential, Piecewise, Function> curve;
};

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_SCHEDULE_H_
