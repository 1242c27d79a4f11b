// The split of a program into a forward and a backward program.
#ifndef EDDY_CORE_AUTODIFF_SPLIT_H_
#define EDDY_CORE_AUTODIFF_SPLIT_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace eddy::autodiff {

struct SavedValue {
  enum class Role { kInput, kOutput, kMiddle };

  Role role;
  // Among the forward program's inputs for kInput, and else among its outputs.
  int index;
  bool sizes_only;
  // Owned by the forward program.
  std::string_view file;
  int line;
};

struct Split {
  // The original's inputs; its outputs, and then the middles.
  std::unique_ptr<ir::Program> forward;
  // Its inputs are the saved values, a cotangent for each seeded output, and for each of those a bool[] that says
  // whether it is supplied; one that is not must be zeros. Its outputs are the gradients.
  std::unique_ptr<ir::Program> backward;
  std::vector<SavedValue> saved;
};

// Differentiates a lowered program. `wrt` are different floating-point inputs, and `seeded` the floating-point outputs
// that may get a cotangent, in order. Both halves are verified, ordinary programs that still need lowering.
absl::StatusOr<Split> MakeSplit(const ir::Program& program, const std::vector<int>& wrt,
                                const std::vector<int>& seeded);

// The backward program for one set of supplied cotangents, without the bool inputs, and without the code that the
// others would need.
absl::StatusOr<std::unique_ptr<ir::Program>> SpecializeBackward(const ir::Program& backward,
                                                                const std::vector<bool>& supplied);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_SPLIT_H_
