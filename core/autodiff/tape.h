// Gets forward's values to the backward code that reads them.
#ifndef EDDY_CORE_AUTODIFF_TAPE_H_
#define EDDY_CORE_AUTODIFF_TAPE_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "core/ir/builder.h"

namespace eddy::autodiff {

// Backward code is written first, and asks for what it needs. Each request edits the forward program so that the value
// gets out of the regions around it: a branch yields it, and a loop appends it to an array of its own, or just keeps it
// if it is the same on every trip. Constants, sizes and views are made again instead.
//
// Every forward region that has backward code has a mirror: the backward region that undoes it. A value is fetched
// once, at the start of its region's mirror.
class Tape {
 public:
  Tape(ir::Program& program, absl::Status& status);

  // Starts a mirror. For a loop's body, `trip` is an argument of `mirror`: the number of the trip that it undoes.
  void Enter(const ir::Region& forward, ir::Region& mirror, ir::Value* trip = nullptr);
  // Puts the fetches before `ops`, the mirror's code.
  void Leave(const ir::Region& forward, std::vector<ir::Op*>& ops);

  // These take forward values, whose regions have been entered, and give values that backward code may use.
  ir::Value* Fetch(ir::Value* value) { return Fetch(value, 0); }
  ir::Value* Size(ir::Value* tensor, int axis);
  ir::Value* TripCount(ir::Op& loop);

  // Adds to the forward program, just before `op`.
  ir::Builder Before(ir::Op& op);

  // Counts a value that each region of `branch` is to yield, and fails once there are too many: a switch with many
  // branches that each need other values grows with their square.
  bool AffordYields(const ir::Op& branch);
  // The first error in writing either half.
  const absl::Status& status() const { return status_; }

  // Completes the forward program.
  void Finish() { Splice(program_.body()); }

  // The values of the forward body that backward code uses.
  const ir::Values& saved() const { return saved_; }
  // Whether one of them is a tensor without elements that only carries a size.
  bool IsSizeCarrier(const ir::Value* value) const { return carriers_.contains(value); }

 private:
  struct Mirror {
    ir::Region* region = nullptr;
    ir::Value* trip = nullptr;
    std::vector<ir::Op*> fetches;
    absl::flat_hash_map<const ir::Value*, ir::Value*> fetched;
  };
  // The first tensor in its scope that has some symbol for a size.
  struct SizeSource {
    ir::Value* tensor;
    int axis;
    // How many ops had begun when it was defined.
    int position;
    ir::Value* size = nullptr;
  };
  // Ops that wait to join a forward region.
  using Insertions = absl::node_hash_map<const void*, std::vector<ir::Op*>>;

  void Survey(const ir::Region& region, int loop_depth);
  void Note(ir::Value* value, int variance);
  int Variance(const ir::Value* value) const;

  ir::Value* Fetch(ir::Value* value, int chain);
  bool IsCheap(const ir::Op& op) const;
  ir::Value* Load(ir::Value* value);
  ir::Value* Hoist(ir::Value* value, const std::vector<ir::Region*>& path);
  ir::Value* Record(ir::Value* value);

  SizeSource* FindSource(ir::Dim symbol, const ir::Region* from);
  ir::Value* ForwardSize(SizeSource& source);
  ir::Values SizesKnownBefore(ir::Op& op, const ir::Value* value);

  ir::Builder InMirror(const ir::Value* value);
  ir::Builder At(Insertions& insertions, const void* key, ir::Region& region, const ir::Op* cause);
  void Splice(ir::Region& region);

  ir::Program& program_;
  absl::Status& status_;
  // How many loops lie around each region, and how many of those each value and each symbol may vary with.
  absl::flat_hash_map<const ir::Region*, int> loop_depth_;
  absl::flat_hash_map<const ir::Value*, int> variance_;
  absl::flat_hash_map<ir::Dim, int> symbol_variance_;
  // Of each op with regions, how many ops had begun before it.
  absl::flat_hash_map<const ir::Op*, int> position_;
  int ops_begun_ = 0;
  int64_t yields_ = 0;
  absl::flat_hash_map<ir::Dim, std::vector<SizeSource>> size_sources_;
  absl::node_hash_map<const ir::Region*, Mirror> mirrors_;
  // By op, or for the last two by region.
  Insertions before_, after_, at_start_, at_end_;
  ir::Values saved_;
  absl::flat_hash_set<const ir::Value*> carriers_;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_TAPE_H_
