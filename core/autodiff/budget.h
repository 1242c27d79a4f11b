// Shares the room for saved values among the outermost loops of a program, and decides what forward hands on.
#ifndef EDDY_CORE_AUTODIFF_BUDGET_H_
#define EDDY_CORE_AUTODIFF_BUDGET_H_

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/autodiff/activity.h"
#include "core/autodiff/halves.h"
#include "core/autodiff/meter.h"
#include "core/autodiff/tape.h"

namespace eddy::autodiff {

// Each loop tapes its trips while they fit in the room that those before it have left, and from then on takes snapshots
// of its state. When forward ends, either all the tapes are whole and fit, and they are kept; or they are all dropped,
// and backward starts from the snapshots, with at least half of the room that the rest leaves.
class Budget {
 public:
  // What a forward value is kept for. One that turns out not to be needed is saved as zeros, or empty.
  enum Purpose { kTapes, kRestart, kSnapshots };

  // Without an allowance, the room is a new last input of the program.
  Budget(ir::Program& program, const Activity& active, Tape& tape, std::optional<Allowance> allowance,
         absl::Status& status);

  // Forward's side. A loop's code goes between Open, which returns its room, and Close.
  ir::Value* Open(ir::Builder& b);
  void Close(ir::Builder& b, ir::Value* left);
  // The part of a loop's room that its snapshots may take.
  ir::Value* SnapshotShare(ir::Builder& b, ir::Value* room) const;
  // Whether the loop's tape did not fit, and the least room that backward then needs for it.
  void Report(ir::Value* overflowed, ir::Value* least_room);

  // Backward's side: these give values of the backward program.
  ir::Value* Keep(ir::Value* value, Purpose purpose);
  ir::Value* HasTapes() { return tape_.Fetch(needed_[kTapes]); }
  ir::Value* RoomForBackward() { return tape_.Fetch(room_for_backward_); }

  // Ends the finished forward program with the decision, given the values that backward reads.
  void Settle(const ir::Values& saved);

 private:
  // A value whose definition Settle completes.
  ir::Value* Undecided(ir::DType dtype);
  // What an error names: the first loop, or else the largest value that is saved.
  ir::Location Blame(const ir::Values& saved) const;
  void Decide(ir::Builder& b, ir::Value* room, const ir::Values& saved);
  void Enforce(ir::Builder& b, ir::Value* needed) const;

  ir::Program& program_;
  Tape& tape_;
  const std::optional<Allowance> allowance_;
  absl::Status& status_;
  int loops_ = 0;
  bool shared_ = false;
  Relay relay_;
  ir::Values overflowed_, least_rooms_;
  // The ops that follow the decision.
  std::vector<ir::Op*> last_ops_;
  // By purpose.
  std::array<ir::Value*, 3> needed_;
  ir::Value* room_for_backward_;
  absl::flat_hash_map<std::pair<const ir::Value*, Purpose>, ir::Value*> kept_;
  absl::flat_hash_map<const ir::Value*, Purpose> purposes_;
};

// The op `nbytes`.
ir::Value* BytesHeld(ir::Builder& b, const ir::Values& values, const ir::Values& beyond);
// The same for what the tensors among them would hold if they shared nothing.
ir::Value* TensorBytes(ir::Builder& b, const ir::Values& values);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_BUDGET_H_
