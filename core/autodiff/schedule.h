// Where the backward of a loop takes its next snapshot. This writes the decision as IR, since it is made at run time.
#ifndef EDDY_CORE_AUTODIFF_SCHEDULE_H_
#define EDDY_CORE_AUTODIFF_SCHEDULE_H_

#include "core/ir/builder.h"

namespace eddy::autodiff {

// Backward has the state before some trip, and is to undo the trips from there on. All are i64[].
struct Situation {
  ir::Value* trips;
  // Bytes: for snapshots and a tape together; what backward's own snapshots before this state hold; what the state's
  // tensors hold; and an estimate, above 0, of one trip's tape.
  ir::Value* room;
  ir::Value* held;
  ir::Value* state_bytes;
  ir::Value* trip_bytes;
  // How many those snapshots are.
  ir::Value* snapshots;
};

struct Step {
  // How many trips to pass over, fewer than all. At 0 it is time to tape and undo them.
  ir::Value* advance;
  // The bytes that the tape may then take.
  ir::Value* tape_room;
};

// However small the room is, a schedule may take this many snapshots, which keeps its time well below quadratic.
inline constexpr int kFewestSnapshots = 2;

Step NextStep(ir::Builder& b, const Situation& situation);

// An estimate, a little on the high side, of what one of `trips` trips takes if all took `bytes`.
ir::Value* BytesPerTrip(ir::Builder& b, ir::Value* bytes, ir::Value* trips);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_SCHEDULE_H_
