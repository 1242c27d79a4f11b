// Derives the two halves of a program: for a split, and for the parts that a gradient computes again.
#ifndef EDDY_CORE_AUTODIFF_HALVES_H_
#define EDDY_CORE_AUTODIFF_HALVES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/autodiff/effort.h"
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

// Both are verified, ordinary programs that still need lowering.
struct Split {
  // The original's inputs; its outputs, and then the middles.
  std::unique_ptr<ir::Program> forward;
  // Its inputs are the saved values, a cotangent for each seeded output, and for each of those a bool[] that says
  // whether it is supplied; one that is not must be zeros. Its outputs are the gradients, and then the indices of those
  // that are sparse.
  std::unique_ptr<ir::Program> backward;
  std::vector<SavedValue> saved;

  // The saved values of one call of `forward`.
  ir::Values SavedFrom(const ir::Values& inputs, const ir::Values& outputs) const;
};

// The bytes that a gradient may keep.
struct Allowance {
  int64_t bytes = 0;
  // Whether gradients within the program have taken their part of it.
  bool shared = false;
  // Whether a run that cannot keep to it fails. Otherwise it keeps as little as it can.
  bool enforced = false;

  // The part for the gradients, and the checkpoints with loops, that lie within.
  int64_t inner_bytes() const { return bytes / 4; }
};

// The inputs and outputs here are those of a lowered program. Each list is of different floating-point ones.
struct Task {
  enum class Keeping {
    kAll,
    // Forward takes its room in bytes as a last input, and gives what is left as a last output. Once that is negative
    // its outermost loop stops, and what it has saved is of no use.
    kWhileItFits,
    // Forward takes its room as a last input, and keeps to it by having backward compute again.
    kWithinRoom,
    // The same, for the allowance.
    kWithinAllowance,
  };

  std::vector<int> wrt;
  std::vector<int> seeded;
  // Those of `wrt` whose gradients are to be rows.
  std::vector<int> sparse;
  // Set for a part of a larger gradient. The last this many of `wrt` have gradients already, which backward takes after
  // the cotangents, with flags likewise, and adds to. It gives a flag for each gradient, after them all.
  std::optional<int> accumulated;
  Keeping keeping = Keeping::kAll;
  std::optional<Allowance> allowance;
};

// The halves' inputs and outputs have no names.
absl::StatusOr<Split> DeriveHalves(const ir::Program& program, const Task& task, Effort& effort);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_HALVES_H_
