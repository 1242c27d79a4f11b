// Removal of what no output and no effect depends on.
#ifndef EDDY_CORE_PASSES_DEAD_CODE_H_
#define EDDY_CORE_PASSES_DEAD_CODE_H_

#include <vector>

#include "core/ir/program.h"

namespace eddy::passes {

// Removes dead ops, results of branches and carried values of loops. Keeps every input, and returns which are used.
std::vector<bool> RemoveDeadCode(ir::Program& program);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_DEAD_CODE_H_
