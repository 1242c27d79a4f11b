#include "core/autodiff/schedule.h"

#include "core/autodiff/scalar.h"

namespace eddy::autodiff {
namespace {

using ir::Builder;
using ir::DType;
using ir::Value;
using ir::Values;

// Griewank's binomial schedule: s snapshots, the first included, undo C(s + r, r) pieces if each may be run r more
// times. With the least r that suffices, the next snapshot goes r / (s + r) of the way. There are 2 pieces or more.
Scalar PiecesToPass(Builder& b, Scalar pieces, Scalar snapshots) {
  const Scalar count = pieces.As(DType::kF64), s = snapshots.As(DType::kF64);
  const auto too_few = [&](Builder& in, const Values& state) -> Value* { return Scalar(in, state[1]) < count; };
  const auto repeat_more = [&](Builder& in, const Values& state) -> Values {
    const Scalar r = Scalar(in, state[0]) + 1;
    return {r, (r + s) * state[1] / r};
  };
  const ir::Type real{DType::kF64};
  const Scalar r(b, b.While({b.Scalar(s, 0), b.Scalar(s, 1)}, {real, real}, too_few, repeat_more)[0]);
  return (count * r / (s + r)).As(DType::kI64).AtMost(pieces - 1).AtLeast(1);
}

}  // namespace

Step NextStep(Builder& b, const Situation& situation) {
  const Scalar room(b, situation.room), held(b, situation.held), taken(b, situation.snapshots);
  // What a snapshot of an array adds is known only from those so far.
  const Scalar snapshot_bytes = (held / taken.AtLeast(1)).AtLeast(situation.state_bytes).AtLeast(1);
  const Scalar for_tape = (room / 2).AtMost(room - snapshot_bytes * kFewestSnapshots).AtLeast(0);
  const Scalar tape_room = (room - held).AtLeast(for_tape);
  const auto pass_over = [&](Builder& in) -> Values {
    const Scalar piece = (Scalar(in, for_tape) / situation.trip_bytes).AtLeast(1);
    const Scalar fewest = Scalar(in, in.Int(kFewestSnapshots + 1)) - taken;
    const Scalar snapshots = ((Scalar(in, room) - for_tape - held) / snapshot_bytes).AtLeast(fewest).AtLeast(1);
    return {PiecesToPass(in, (piece + situation.trips - 1) / piece, snapshots) * piece};
  };
  const auto stay = [](Builder& in) { return Values{in.Int(0)}; };
  return {b.If((tape_room / situation.trip_bytes).AtLeast(1) < situation.trips, pass_over, stay)[0], tape_room};
}

Value* BytesPerTrip(Builder& b, Value* bytes, Value* trips) {
  const Scalar mean = Scalar(b, bytes).AtLeast(0) / Scalar(b, trips).AtLeast(1);
  return mean + mean / 8 + 1;
}

}  // namespace eddy::autodiff
