// Describes a planned loop to a device that compiles it.
#ifndef EDDY_CORE_RUNTIME_ROUTINE_WRITER_H_
#define EDDY_CORE_RUNTIME_ROUTINE_WRITER_H_

#include <utility>
#include <vector>

#include "core/runtime/instruction.h"
#include "kernels/routine.h"

namespace eddy::runtime {

// What the interpreter does for compiled code.
struct Action {
  enum class Kind {
    // Makes the transfers, in order, and then drops.
    kMove,
    kPoll,
    kRun,
    // Runs the instruction, and puts the window on its first operand.
    kRunAndLook,
    // The same for an update of a carried value that nothing else in the loop uses. That stays in its slot, and need
    // not
    // be passed round.
    kRunAndKeep,
    // Makes what was appended through the window part of the instruction's array.
    kSettle,
  };

  Kind kind;
  const Instruction* instruction = nullptr;
  int window = -1;
  std::vector<std::pair<Slot, Slot>> transfers;
  std::vector<int> drops;
};

struct Routine {
  // They run the loop's remaining trips, from the state in its slots, and leave the last state there.
  std::vector<kernels::Step> steps;
  std::vector<Action> actions;
  int windows = 0;
  // Of the loop's instructions, those within it included: how many there are, and how many need no action.
  int instructions = 0;
  int native = 0;
};

Routine WriteRoutine(const Instruction& loop);

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_ROUTINE_WRITER_H_
