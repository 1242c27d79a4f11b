#include "core/passes/optimize.h"

#include "core/ir/error.h"
#include "core/passes/simplify.h"

namespace eddy::passes {

absl::Status Optimize(ir::Program& program, Hoisting hoisting) {
  EDDY_RETURN_IF_ERROR(Simplify(program));
  absl::Status status;
  NumberValues(program, status);
  EDDY_RETURN_IF_ERROR(status);
  EDDY_RETURN_IF_ERROR(Simplify(program));
  if (!ir::Contains(program.body(), ir::OpKind::kWhile)) return absl::OkStatus();
  HoistInvariants(program, hoisting, status);
  return status.ok() ? Simplify(program) : status;
}

}  // namespace eddy::passes
