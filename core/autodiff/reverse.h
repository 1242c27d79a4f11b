// Writes the backward code of a region, control flow included.
#ifndef EDDY_CORE_AUTODIFF_REVERSE_H_
#define EDDY_CORE_AUTODIFF_REVERSE_H_

#include <optional>

#include "absl/status/status.h"
#include "core/autodiff/budget.h"
#include "core/autodiff/gradients.h"
#include "core/autodiff/halves.h"
#include "core/autodiff/tape.h"
#include "core/ir/builder.h"

namespace eddy::autodiff {

// What one derivation works with.
struct Reversal {
  Gradients& gradients;
  Tape& tape;
  // Null unless the outermost loops are to keep to a budget.
  Budget* budget;
  std::optional<Allowance> allowance;
  Effort& effort;
};

// Passes the gradients of a lowered region's values on to its arguments, and to the outer values that it uses. The
// region has been entered on the tape, and `b` writes to its mirror.
absl::Status Reverse(const ir::Region& region, ir::Builder& b, Reversal& reversal);

// The same for the ops whose backward code is not a mirror of their regions.
absl::Status ReverseCustomGradient(ir::Op& op, ir::Builder& b, Reversal& reversal);
absl::Status ReverseCheckpoint(ir::Op& op, ir::Builder& b, Reversal& reversal);
absl::Status ReverseBudgetedLoop(ir::Op& loop, ir::Builder& b, Reversal& reversal);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_REVERSE_H_
