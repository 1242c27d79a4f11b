#include "core/passes/optimize.h"

#include "core/ir/error.h"
#include "core/passes/simplify.h"

namespace eddy::passes {

absl::Status SimplifyAndShare(ir::Program& program) {
  EDDY_RETURN_IF_ERROR(Simplify(program));
  absl::Status status;
  NumberValues(program, status);
  return status.ok() ? Simplify(program) : status;
}

absl::Status Optimize(ir::Program& program, Hoisting hoisting) {
  EDDY_RETURN_IF_ERROR(SimplifyAndShare(program));
  if (!ir::Contains(program.body(), ir::OpKind::kWhile)) return absl::OkStatus();
  absl::Status status;
  HoistInvariants(program, hoisting, status);
  return status.ok() ? Simplify(program) : status;
}

}  // namespace eddy::passes
