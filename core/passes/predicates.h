// Which scalar bools are the same on every run.
#ifndef EDDY_CORE_PASSES_PREDICATES_H_
#define EDDY_CORE_PASSES_PREDICATES_H_

#include <optional>
#include <vector>

#include "core/ir/program.h"

namespace eddy::passes {

// By value id: the value of each bool[] that cannot vary. Constants are followed through logic, through the branches
// that can be taken, and optimistically round loops.
std::vector<std::optional<bool>> ConstantPredicates(const ir::Program& program);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_PREDICATES_H_
