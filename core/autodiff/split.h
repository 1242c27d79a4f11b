// The split of a program into a forward and a backward program.
#ifndef EDDY_CORE_AUTODIFF_SPLIT_H_
#define EDDY_CORE_AUTODIFF_SPLIT_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/autodiff/halves.h"
#include "core/ir/program.h"

namespace eddy::autodiff {

// The halves of a whole program, with names for all that passes between them, as clients get them.
absl::StatusOr<Split> MakeSplit(const ir::Program& program, const Task& task, Effort& effort);

// The backward program for one set of supplied cotangents, without the bool inputs, and without the code that the
// others would need.
absl::StatusOr<std::unique_ptr<ir::Program>> SpecializeBackward(const ir::Program& backward,
                                                                const std::vector<bool>& supplied);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_SPLIT_H_
