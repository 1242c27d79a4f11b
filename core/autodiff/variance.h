// Which loops a value changes with.
#ifndef EDDY_CORE_AUTODIFF_VARIANCE_H_
#define EDDY_CORE_AUTODIFF_VARIANCE_H_

#include "absl/container/flat_hash_map.h"
#include "core/ir/paced_containers.h"
#include "core/ir/program.h"

namespace eddy::autodiff {

// A value's variance is how many of the loops around it, from the outermost in, it may vary with.
class Variance {
 public:
  explicit Variance(const ir::Program& program) { Survey(program.body(), 0); }

  int LoopDepth(const ir::Region& region) const { return loop_depth_.at(&region); }
  // Of the values that were made later, those that a loop or a branch gives count as varying with all.
  int Of(const ir::Value* value) const;
  // For the result of a `size` that was made later.
  void NoteSize(const ir::Value* size) { values_.For(size)[size] = symbols_.at(size->as_size); }

 private:
  void Survey(const ir::Region& region, int loop_depth);
  void Note(const ir::Value* value, int variance);

  absl::flat_hash_map<const ir::Region*, int> loop_depth_;
  ir::Sharded<absl::flat_hash_map<const ir::Value*, int>> values_;
  absl::flat_hash_map<ir::Dim, int> symbols_;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_VARIANCE_H_
