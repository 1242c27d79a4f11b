// Describes a planned loop to a device that compiles it.
#ifndef EDDY_CORE_RUNTIME_ROUTINE_WRITER_H_
#define EDDY_CORE_RUNTIME_ROUTINE_WRITER_H_

#include <utility>
#include <vector>

#include "core/runtime/instruction.h"
#include "kernels/routine.h"

namespace eddy::runtime {

// A small tensor that passes between compiled code and a slot.
struct Staged {
  Slot slot;
  const ir::Type* type;
  // In RoutineFrame::tensors.
  int index;
};

// What the interpreter does for compiled code. It first fills the slots of `in`, and last reads those of `out` and
// makes the drops.
struct Action {
  enum class Kind {
    // Makes the transfers, in order.
    kMove,
    kPoll,
    kRun,
    // Runs the instruction, and puts the window on its first operand.
    kRunAndLook,
    // The same for an update of a carried value that nothing else in the loop uses. That stays in its slot, and need
    // not be passed round.
    kRunAndKeep,
    // Makes what was appended through the window part of the instruction's array.
    kSettle,
  };

  Kind kind;
  const Instruction* instruction = nullptr;
  int window = -1;
  std::vector<std::pair<Slot, Slot>> transfers;
  std::vector<Staged> in, out;
  std::vector<int> drops;
};

struct Routine {
  // They run the loop's remaining trips, from the state in its slots, and leave the last state there.
  std::vector<kernels::Step> steps;
  std::vector<Action> actions;
  int windows = 0;
  int tensor_words = 0;
  // Of the loop's instructions, those within it included: how many there are, and how many need no action.
  int instructions = 0;
  int native = 0;
  // What all the actions that always run take, in tens of nanoseconds.
  int64_t action_cost = 0;
};

// With `holds_tensors`, the small tensors stay in registers and their slots empty, except during actions. It may then
// give no steps.
Routine WriteRoutine(const Instruction& loop, bool holds_tensors);

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_ROUTINE_WRITER_H_
