// Bounds the work of differentiating one program.
#ifndef EDDY_CORE_AUTODIFF_EFFORT_H_
#define EDDY_CORE_AUTODIFF_EFFORT_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/ir/error.h"
#include "core/ir/program.h"

namespace eddy::autodiff {

// Each order of derivative, and each level of loops under a budget, multiplies a program's size and depth. A few lines
// could otherwise take all memory.
class Effort {
 public:
  // `poll` must outlive this, and its error ends the work.
  Effort(const ir::Program& source, absl::FunctionRef<absl::Status()> poll)
      : poll_(poll), limit_(kSpareValues + kValuesPerValue * source.value_count()) {}

  // Counts a program that was made on the way.
  absl::Status Spend(const ir::Program& made) {
    spent_ += made.value_count();
    if (spent_ <= limit_ && ir::Depth(made.body()) <= kDeepest) return poll_();
    return Error(Reason::kLimitExceeded, "the gradient takes more than ", limit_,
                 " values to derive, or nests more deeply than ", kDeepest);
  }

 private:
  static constexpr int64_t kSpareValues = ir::kMaxOps / 2;
  static constexpr int64_t kValuesPerValue = 64;
  static constexpr int kDeepest = 4 * ir::kMaxNesting;

  const absl::FunctionRef<absl::Status()> poll_;
  const int64_t limit_;
  int64_t spent_ = 0;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_EFFORT_H_
