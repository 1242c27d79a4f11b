// Decides which scalars a discrete device keeps. To read one is to wait for the device, so a scalar that comes from a
// tensor stays there, with all that is computed from it, until the host has to know it: as a predicate, a size or an
// offset. All others are on the host. Either place gives the same results, so these choices only save time.
#ifndef EDDY_CORE_PASSES_PLACE_H_
#define EDDY_CORE_PASSES_PLACE_H_

#include <vector>

#include "core/ir/program.h"

namespace eddy::passes {

// Sets Location::on_device in a verified program, before anything is derived from it.
void PlaceOps(ir::Program& program);

// Sets Value::on_device in a lowered program. `inputs_on_device` may be shorter than the inputs.
void PlaceValues(ir::Program& program, const std::vector<bool>& inputs_on_device);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_PLACE_H_
