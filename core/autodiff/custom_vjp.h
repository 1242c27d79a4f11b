// The expansion of `custom_vjp`.
#ifndef EDDY_CORE_AUTODIFF_CUSTOM_VJP_H_
#define EDDY_CORE_AUTODIFF_CUSTOM_VJP_H_

#include "core/ir/builder.h"

namespace eddy::autodiff {

// Writes the op's forward code and a `custom_gradient` with its rule, and returns the op's results, and then the
// residuals. The two programs are its regions, outlined with these captures.
ir::Values WriteCustomGradient(ir::Builder& b, const ir::Op& op, const ir::Program& forward, const ir::Program& rule,
                               const ir::Values& captures);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_CUSTOM_VJP_H_
