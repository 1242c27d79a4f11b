// Bounds the work of differentiating one program.
#ifndef EDDY_CORE_AUTODIFF_EFFORT_H_
#define EDDY_CORE_AUTODIFF_EFFORT_H_

#include <cstdint>

#include "absl/status/status.h"
#include "core/ir/program.h"

namespace eddy::autodiff {

// Each order of derivative, and each level of loops under a budget, multiplies a program's size and depth. A few lines
// could otherwise take all memory.
class Effort {
 public:
  explicit Effort(const ir::Program& source);

  // Counts a program that was made on the way.
  absl::Status Spend(const ir::Program& made);

 private:
  const int64_t limit_;
  int64_t spent_ = 0;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_EFFORT_H_
