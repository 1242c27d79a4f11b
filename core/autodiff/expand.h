// Gradients inside programs.
#ifndef EDDY_CORE_AUTODIFF_EXPAND_H_
#define EDDY_CORE_AUTODIFF_EXPAND_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/autodiff/effort.h"
#include "core/autodiff/halves.h"
#include "core/ir/program.h"

namespace eddy::autodiff {

// Splits the region of each `vjp` in a verified program, innermost first. The forward half takes the place of the
// `vjp`, and the backward half that of each of its `pullback`s. What is left is ordinary IR, so the next order is
// found in the same way. Each `custom_vjp` becomes its first region's ops and a `custom_gradient`.
//
// With an allowance, the gradients that have loops keep to its inner part, and it is marked as shared if there are any.
// The composite ops that `keeps` accepts are differentiated whole, by their own rules.
absl::Status ExpandGradients(ir::Program& program, std::optional<Allowance>& allowance, Effort& effort,
                             absl::FunctionRef<bool(const ir::Op&)> keeps);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_EXPAND_H_
