// Writes the backward code of a region, control flow included.
#ifndef EDDY_CORE_AUTODIFF_REVERSE_H_
#define EDDY_CORE_AUTODIFF_REVERSE_H_

#include "absl/status/status.h"
#include "core/autodiff/gradients.h"
#include "core/autodiff/tape.h"
#include "core/ir/builder.h"

namespace eddy::autodiff {

// Passes the gradients of a lowered region's values on to its arguments, and to the outer values that it uses. The
// region has been entered on `tape`, and `b` writes to its mirror.
absl::Status Reverse(const ir::Region& region, ir::Builder& b, Gradients& gradients, Tape& tape);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_REVERSE_H_
