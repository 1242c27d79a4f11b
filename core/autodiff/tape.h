// Gets forward's values to the backward code that reads them.
#ifndef EDDY_CORE_AUTODIFF_TAPE_H_
#define EDDY_CORE_AUTODIFF_TAPE_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "core/autodiff/variance.h"
#include "core/ir/builder.h"
#include "core/ir/paced_containers.h"
#include "core/passes/substitution.h"

namespace eddy::autodiff {

// Backward code is written first, and asks for what it needs. Every forward region that has backward code has a mirror:
// the backward region that undoes it. When a mirror is done, each value that it asked for is either made again there,
// or saved. Saving edits the forward program so that the value gets out of the regions around it: a branch yields it,
// and a loop appends it to an array of its own, or just keeps it if it is the same on every trip.
class Tape {
 public:
  Tape(ir::Program& program, absl::Status& status);

  // Starts a mirror. For a loop's body, `trip` is an argument of `mirror`: the number of the trip that it undoes.
  void Enter(const ir::Region& forward, ir::Region& mirror, ir::Value* trip = nullptr);
  void Leave(const ir::Region& forward);

  // These take forward values, whose regions have been entered, and give values that backward code may use.
  ir::Value* Fetch(ir::Value* value);
  ir::Values FetchAll(const ir::Values& values);
  ir::Value* Size(ir::Value* tensor, int axis);
  ir::Value* TripCount(ir::Op& loop);

  // Adds to the forward program, just before `op`.
  ir::Builder Before(ir::Op& op);
  // Gets a value out of the branches around it, to the forward body. No loop lies around it.
  ir::Value* Lift(ir::Value* value);
  // Forward's values for the sizes of `value`, with null for those that are first known within `op`.
  ir::Values SizesKnownBefore(ir::Op& op, const ir::Value* value);

  const Variance& variance() const { return variance_; }

  // Counts a value that each region of `branch` is to yield, and fails once there are too many: a switch with many
  // branches that each need other values grows with their square.
  bool AffordYields(const ir::Op& branch);
  // The first error in writing either half.
  const absl::Status& status() const { return status_; }

  // Completes the forward program, and the mirror of its body.
  void Finish(ir::Region& backward);

  // The values of the forward body that backward code uses.
  const ir::Values& saved() const { return saved_; }
  // Where the user's code computes the value, or those in it if it is a tape.
  ir::Location Source(const ir::Value* value) const;
  void SetSource(const ir::Value* value, const ir::Location& location) { sources_.For(value)[value] = location; }
  // Whether the value is an array that a loop was made to fill, or the result of one such append.
  bool IsTape(const ir::Value* value) const { return tapes_.contains(value); }

 private:
  struct Mirror {
    ir::Region* region = nullptr;
    ir::Value* trip = nullptr;
    std::vector<ir::Op*> fetches;
    ir::Sharded<absl::flat_hash_map<const ir::Value*, ir::Value*>> fetched;
    // Those for which `fetched` has only a stand-in.
    std::vector<ir::Value*> pending;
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

  void Survey(const ir::Region& region);
  void NoteSizes(ir::Value* value);

  ir::Value* Provide(ir::Value* value);
  ir::Value* Remake(const ir::Value* value);
  ir::Value* Load(ir::Value* value);
  ir::Value* Hoist(ir::Value* value, const std::vector<ir::Region*>& path);
  ir::Value* Record(ir::Value* value);

  SizeSource* FindSource(ir::Dim symbol, const ir::Region* from);
  ir::Value* ForwardSize(SizeSource& source);
  ir::Value* SizeWithin(const SizeSource& source);

  ir::Builder InMirror(const ir::Value* value);
  ir::Builder At(Insertions& insertions, const void* key, ir::Region& region, const ir::Op* cause);
  void Splice(ir::Region& region);

  ir::Program& program_;
  absl::Status& status_;
  Variance variance_;
  // Of each op with regions, how many ops had begun before it.
  absl::flat_hash_map<const ir::Op*, int> position_;
  int ops_begun_ = 0;
  int64_t yields_ = 0;
  absl::flat_hash_map<ir::Dim, std::vector<SizeSource>> size_sources_;
  absl::node_hash_map<const ir::Region*, Mirror> mirrors_;
  // By op, or for the last two by region.
  Insertions before_, after_, at_start_, at_end_;
  ir::Values saved_;
  absl::flat_hash_set<const ir::Value*> outputs_;
  ir::Sharded<absl::flat_hash_set<const ir::Value*>> tapes_;
  ir::Sharded<absl::flat_hash_map<const ir::Value*, ir::Location>> sources_;
  ir::Sharded<absl::flat_hash_map<const ir::Value*, double>> remaking_costs_;
  passes::Substitution stand_ins_;
  ir::Sharded<absl::flat_hash_set<const ir::Op*>> fetches_;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_TAPE_H_
