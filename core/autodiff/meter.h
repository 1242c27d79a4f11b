// Counts the bytes that a forward program keeps, as it runs.
#ifndef EDDY_CORE_AUTODIFF_METER_H_
#define EDDY_CORE_AUTODIFF_METER_H_

#include "absl/container/flat_hash_set.h"
#include "core/autodiff/tape.h"
#include "core/ir/builder.h"

namespace eddy::autodiff {

// Passes the room that is left from op to op, in the order in which they run, through branches and round loops.
class Relay {
 public:
  // The op gets the room as its last operand.
  void AddTaker(ir::Op& op) { takers_.insert(Note(op)); }
  // The op's last result is the room from then on.
  void AddGiver(ir::Op& op) { givers_.insert(Note(op)); }

  // Returns the room at the end of the builder's region. A loop that it passes through carries it last.
  ir::Value* Run(ir::Builder b, ir::Value* room) const;

  bool PassesThrough(const ir::Op& op) const { return around_.contains(&op); }

 private:
  const ir::Op* Note(const ir::Op& op);

  absl::flat_hash_set<const ir::Op*> takers_, givers_, around_;
};

// Turns a finished forward program into one for Task::Keeping::kWhileItFits.
void Meter(ir::Program& program, const Tape& tape, absl::Status& status);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_METER_H_
