// Lets work on a program be paused and stopped from outside, without a status in every function that walks one.
#ifndef EDDY_CORE_IR_PACE_H_
#define EDDY_CORE_IR_PACE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace eddy::ir {

// Hears of each step, and of the bytes that it is about to take. It may block. After one error it must give no OK.
using Overseer = absl::FunctionRef<absl::Status(int64_t bytes)>;

// Runs `work`, whose steps on this thread go to `overseer`. The overseer's error abandons the work in mid-step, by
// unwinding its stack, and is returned. What the work was changing is then fit only to be destroyed.
absl::Status Paced(Overseer overseer, absl::FunctionRef<absl::Status()> work);

// One small step. Making a node, ForEachOp and a substitution each take one, so few passes need to call this. Outside
// Paced it does nothing. Within, it may not return: never call it in a destructor, under a lock, or from a hash.
void Pace(int64_t bytes = 0);

// A step that always returns, for destructors.
void PaceWithoutStopping();

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_PACE_H_
