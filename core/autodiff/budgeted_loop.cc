// The gradient of a loop within a budget. Forward tapes the trips while they fit, and then takes evenly spaced
// snapshots of the state. Backward is one loop over a stack of snapshots: it takes the last, and either runs on from
// there to a new one, or tapes the trips that are left and undoes them.
#include <limits>

#include "core/autodiff/part.h"
#include "core/autodiff/reverse.h"
#include "core/autodiff/scalar.h"
#include "core/autodiff/schedule.h"
#include "core/autodiff/stretch.h"
#include "core/ir/error.h"
#include "core/ir/verifier.h"

namespace eddy::autodiff {
namespace {

using ir::Builder;
using ir::Concatenated;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();
// About what an array takes for its first few elements, and for each later one.
constexpr int64_t kArrayBytes = 1024;
constexpr int64_t kSlotBytes = 128;

// Takes values off the front of a list.
class Unpacker {
 public:
  explicit Unpacker(const Values& values) : rest_(values) {}
  Value* One() { return Some(1)[0]; }
  Values Some(size_t count) {
    const Values some = Concatenated({rest_.first(count)});
    rest_.remove_prefix(count);
    return some;
  }
  Values Rest() { return Some(rest_.size()); }

 private:
  absl::Span<Value* const> rest_;
};

// A snapshot is the number of a trip, and then the state before it. A stack of them is an array for each of those.
Values Pushed(Builder& b, Values stack, Value* trip, const Values& state) {
  for (size_t i = 0; i < stack.size(); ++i) stack[i] = b.Apply(kArrayAppend, {stack[i], i == 0 ? trip : state[i - 1]});
  return stack;
}

Scalar Height(Builder& b, const Values& stack) { return {b, b.Apply(kArraySize, {stack[0]})}; }

// The second, the fourth, and so on.
Values Thinned(Builder& b, const Values& stack, const Values& empty) {
  return b.CountedLoop(Height(b, stack) / 2, false, empty, [&](Builder& in, Value* i, const Values& kept) {
    Value* index = Scalar(in, i) * 2 + 1;
    Values longer;
    for (size_t lane = 0; lane < stack.size(); ++lane)
      longer.push_back(in.Apply(kArrayAppend, {kept[lane], in.Apply(kArrayRead, {stack[lane], index})}));
    return longer;
  });
}

Values AsSchedule(Values loop_results) {
  loop_results[0]->op->location.counting = ir::Counting::kSchedule;
  return loop_results;
}

// What forward hands to backward: as values of the one, and then of the other.
struct Handover {
  Value* trips;
  Value* trip_bytes;
  Values start, captures, stack, saved;
};

// Puts code that keeps to the budget in the place of a loop. The op stays, with its results, as a branch around that.
class ForwardWriter {
 public:
  ForwardWriter(Op& loop, const Stretch& stretch, Reversal& reversal)
      : loop_(loop),
        stretch_(stretch),
        tape_(reversal.tape),
        budget_(*reversal.budget),
        start_(loop.operands),
        around_(tape_.Before(loop)) {}

  Handover Run() {
    empty_ = {around_.EmptyArray(ir::DType::kI64, 1, {})};
    for (size_t i = 0; i < start_.size(); ++i) {
      const Value* carried = Body(loop_).arguments[i];
      empty_.push_back(
          around_.EmptyArray(carried->type.dtype, carried->type.depth + 1, tape_.SizesKnownBefore(loop_, carried)));
      state_types_.push_back(ir::Join(carried->type, start_[i]->type));
    }
    loop_.location = around_.location();
    loop_.kind = kSwitch;
    loop_.operands = {around_.Int(0)};
    loop_.regions.clear();
    Builder b = around_.In(*around_.program().AddRegion(loop_));
    return Write(b);
  }

 private:
  Handover Write(Builder& b) {
    const Values& captures = stretch_.captures();
    const Scalar room(b, budget_.Open(b));
    Stretch::Taped taped =
        stretch_.Tape(b, start_, captures, b.Int(kUnlimited), stretch_.Condition(b, start_, captures), room);
    const Scalar fits = Scalar(b, taped.room_left) >= 0;
    const auto is_made_here = [&](const Value* value) { return value->region == &b.region(); };
    for (Value*& value : taped.saved) {
      if (is_made_here(value) && !value->type.is_scalar()) value = b.Apply(kKeepIf, {value, fits});
    }
    Value* trip_bytes = BytesPerTrip(b, room - taped.room_left, taped.progress.trips);
    const Scalar state_bytes = Scalar(b, TensorBytes(b, start_)).AtLeast(TensorBytes(b, taped.progress.state));
    Value* share = budget_.SnapshotShare(b, room);
    const Values ended = TakeSnapshots(b, taped.progress, share);
    Unpacker end(ended);
    Value* trips = end.Some(3)[1];
    const Values state = end.Some(start_.size());
    b.region().results = state;
    budget_.Close(b, fits.Choose(taped.room_left, room - share));

    const auto yield = [&](Value* value) { return around_.AddBranchResult(loop_, {value}); };
    const Scalar least_room =
        state_bytes.AtLeast(TensorBytes(b, state)) * kFewestSnapshots + kArrayBytes * std::ssize(empty_);
    budget_.Report(yield(!fits), yield(least_room));
    Handover handover{.trips = tape_.Fetch(yield(trips)), .trip_bytes = tape_.Fetch(yield(trip_bytes))};
    absl::flat_hash_map<const Value*, Value*> needed_either_way;
    for (size_t i = 0; i < taped.saved.size(); ++i) {
      Value* value = taped.saved[i];
      if (!is_made_here(value)) {
        handover.saved.push_back(needed_either_way[value] = tape_.Fetch(value));
        continue;
      }
      const SavedValue& row = stretch_.taped().saved[i];
      value = yield(value);
      tape_.SetSource(value, {b.program().InternFile(row.file), row.line});
      handover.saved.push_back(budget_.Keep(value, Budget::kTapes));
    }
    const auto for_restart = [&](Value* value) {
      return needed_either_way.contains(value) ? needed_either_way.at(value) : budget_.Keep(value, Budget::kRestart);
    };
    for (Value* value : start_) handover.start.push_back(for_restart(value));
    for (Value* value : captures) handover.captures.push_back(for_restart(value));
    for (Value* lane : end.Rest()) handover.stack.push_back(budget_.Keep(yield(lane), Budget::kSnapshots));
    return handover;
  }

  // Runs the trips that are left. Whenever the snapshots pass their share, every other one goes, and later ones are
  // twice as far apart. Returns `more`, the number of trips, the spacing, the state and the stack.
  Values TakeSnapshots(Builder& b, const Stretch::Progress& from, Value* share) {
    // Backward has less room than forward had, and is to tape the trips between two snapshots at once.
    Value* first_spacing = (Scalar(b, from.trips) / 4).AtLeast(1);
    std::vector<ir::Type> types = ir::TypesOf({from.more, from.trips, first_spacing});
    types.insert(types.end(), state_types_.begin(), state_types_.end());
    for (const Value* lane : empty_) types.push_back(lane->type);
    const auto step = [&](Builder& in, const Values& carried) {
      Unpacker now(carried);
      Value* more = now.One();
      const Scalar trips(in, now.One());
      Value* spacing = now.One();
      const Values state = now.Some(start_.size());
      const Values spaced = ThinToFit(in, Concatenated({{spacing}, Pushed(in, now.Rest(), trips, state)}), share);
      const Stretch::Progress next = stretch_.Run(in, state, stretch_.captures(), spaced[0], more);
      Value* trips_so_far = Scalar(in, next.trips) + trips;
      stretch_.MarkFirstTrip(trips_so_far);
      return Concatenated({{next.more, trips_so_far, spaced[0]}, next.state, absl::MakeConstSpan(spaced).subspan(1)});
    };
    return AsSchedule(b.While(
        Concatenated({{from.more, from.trips, first_spacing}, from.state, empty_}), types,
        [](Builder&, const Values& carried) { return carried[0]; }, step));
  }

  // Takes and returns the spacing and the stack.
  Values ThinToFit(Builder& b, const Values& spaced, Value* share) {
    const auto stack = [](const Values& carried) { return Values(carried.begin() + 1, carried.end()); };
    const auto too_large = [&](Builder& in, const Values& carried) -> Value* {
      return Scalar(in, BytesHeld(in, stack(carried), start_)) > share;
    };
    const auto thin = [&](Builder& in, const Values& carried) {
      return Concatenated({{Scalar(in, carried[0]) * 2}, Thinned(in, stack(carried), empty_)});
    };
    return b.While(spaced, ir::TypesOf(spaced), too_large, thin);
  }

  Op& loop_;
  const Stretch& stretch_;
  Tape& tape_;
  Budget& budget_;
  const Values start_;
  Builder around_;
  Values empty_;
  std::vector<ir::Type> state_types_;
};

class BackwardWriter {
 public:
  BackwardWriter(const Stretch& stretch, Handover given, bool nested, Budget& budget)
      : stretch_(stretch),
        given_(std::move(given)),
        nested_(nested),
        has_tapes_(budget.HasTapes()),
        room_(budget.RoomForBackward()) {}

  // Takes and returns the gradients.
  Values Run(Builder& b, const Values& gradients) {
    const Values first =
        Machine{given_.trips, given_.trip_bytes, b.EmptyArray(ir::DType::kI64, 1, {}), given_.stack, gradients}
            .Packed();
    std::vector<ir::Type> types = ir::TypesOf(first);
    // The sizes of a state's gradient change with the state's, which the part's own inputs show.
    const Values& models = stretch_.taped().backward->body().arguments;
    for (size_t i = 1; i <= gradients.size(); ++i)
      types[types.size() - i] = CarriedGradientType(models[models.size() - i]->type);
    const auto more = [&](Builder& in, const Values& carried) -> Value* {
      return Scalar(in, Unpacked(carried).end) > 0;
    };
    const auto turn = [&](Builder& in, const Values& carried) { return Turn(in, Unpacked(carried)); };
    return Unpacked(AsSchedule(b.While(first, types, more, turn))).gradients;
  }

 private:
  struct Machine {
    // The trips from this one on are undone.
    Value* end;
    Value* trip_bytes;
    // For each snapshot that backward has run on from and is not yet back at, the bytes that it and those before it
    // hold. Each is measured once, against the next, which costs no more than the trips between them did.
    Value* held;
    Values stack, gradients;

    Values Packed() const { return Concatenated({{end, trip_bytes, held}, stack, gradients}); }
  };
  struct Snapshot {
    Value* trip;
    Values state;
  };

  Machine Unpacked(const Values& values) const {
    Unpacker from(values);
    return {from.One(), from.One(), from.One(), from.Some(given_.stack.size()), from.Rest()};
  }

  // Under all the snapshots lies the loop's initial state.
  Snapshot Pop(Builder& b, Values& stack) const {
    const auto pop = [&](Builder& in) {
      Values rest, top;
      for (Value* lane : stack) {
        const Op* popped = in.Create(kArrayPop, {lane});
        rest.push_back(popped->results[0]);
        top.push_back(popped->results[1]);
      }
      return Concatenated({rest, top});
    };
    const Values results =
        b.If(Height(b, stack) > 0, pop, [&](Builder& in) { return Concatenated({stack, {in.Int(0)}, given_.start}); });
    Unpacker from(results);
    stack = from.Some(stack.size());
    return {from.One(), from.Rest()};
  }

  Values Turn(Builder& b, Machine now) const {
    const Snapshot base = Pop(b, now.stack);
    const Scalar trips = Scalar(b, now.end) - base.trip, snapshots = Height(b, {now.held});
    stretch_.MarkFirstTrip(trips);
    const auto last = [&](Builder& in) { return in.Create(kArrayPop, {now.held})->results; };
    const Values popped = b.If(snapshots > 0, last, [&](Builder& in) { return Values{now.held, in.Int(0)}; });
    Value* held = popped[1];
    const Machine after_undoing = {base.trip, now.trip_bytes, popped[0], now.stack, now.gradients};
    const Step step = NextStep(b, {.trips = Scalar(b, has_tapes_).Choose(b.Int(1), trips),
                                   .room = room_,
                                   .held = held,
                                   .state_bytes = TensorBytes(b, base.state),
                                   .trip_bytes = now.trip_bytes,
                                   .snapshots = snapshots});

    const auto pass_over = [&](Builder& in) {
      Machine next = now;
      const Values state = stretch_.Run(in, base.state, given_.captures, step.advance, nullptr).state;
      next.held = in.Apply(kArrayAppend, {now.held, Scalar(in, held) + BytesHeld(in, base.state, state) +
                                                        kSlotBytes * std::ssize(state)});
      next.stack =
          Pushed(in, Pushed(in, now.stack, base.trip, base.state), Scalar(in, base.trip) + step.advance, state);
      return next.Packed();
    };
    const auto undo_all = [&](Builder& in) { return TapeAndUndo(in, now, after_undoing, base, trips, step.tape_room); };
    const auto undo_one = [&](Builder& in) {
      Machine next = after_undoing;
      // Nothing is learned of its tape, so the estimate fades, lest one long trip hold back all those before it.
      next.trip_bytes = Scalar(in, now.trip_bytes) - Scalar(in, now.trip_bytes) / 8;
      next.gradients = stretch_.UndoLoneTrip(in, base.state, given_.captures, step.tape_room, now.gradients);
      return next.Packed();
    };
    const auto undo = [&](Builder& in) {
      return nested_ ? in.If((Scalar(in, trips) > 1) | has_tapes_, undo_all, undo_one) : undo_all(in);
    };
    return b.If(Scalar(b, step.advance) > 0, pass_over, undo);
  }

  // If the tape turns out not to fit, the estimate of a trip's is higher next time, and the plan another.
  Values TapeAndUndo(Builder& b, Machine unchanged, Machine undone, const Snapshot& base, Value* trips,
                     Value* tape_room) const {
    const auto forwards = [&](Builder& in) {
      return Concatenated({{in.Bool(true), unchanged.trip_bytes}, given_.saved});
    };
    const auto again = [&](Builder& in) {
      // One trip's tape is part of its working set.
      const Scalar room = (Scalar(in, trips) > 1).Choose(tape_room, in.Int(kUnlimited));
      const Stretch::Taped taped = stretch_.Tape(in, base.state, given_.captures, trips, nullptr, room);
      return Concatenated(
          {{Scalar(in, taped.room_left) >= 0, BytesPerTrip(in, room - taped.room_left, taped.progress.trips)},
           taped.saved});
    };
    const Values results = b.If(has_tapes_, forwards, again);
    Unpacker from(results);
    Value* fits = from.One();
    unchanged.trip_bytes = undone.trip_bytes = from.One();
    const auto undo = [&](Builder& in) {
      undone.gradients = stretch_.Undo(in, from.Rest(), undone.gradients);
      return undone.Packed();
    };
    const auto put_back = [&](Builder& in) {
      unchanged.stack = Pushed(in, unchanged.stack, base.trip, base.state);
      return unchanged.Packed();
    };
    return b.If(fits, undo, put_back);
  }

  const Stretch& stretch_;
  const Handover given_;
  const bool nested_;
  Value* const has_tapes_;
  Value* const room_;
};

}  // namespace

absl::Status ReverseBudgetedLoop(Op& loop, Builder& b, Reversal& reversal) {
  const auto is_active = [&](const Value* value) { return reversal.gradients.IsActive(value); };
  Stretch stretch(loop);
  Part part(reversal.gradients, b);
  const int width = static_cast<int>(loop.operands.size());
  for (int i = 0; i < width; ++i) {
    if (!is_active(Body(loop).arguments[i])) continue;
    part.AddOutput(i, loop.results[i]);
    part.AddInput(i, loop.operands[i]);
  }
  part.AddCaptures(width, stretch.captures());
  bool nested = false;
  ir::ForEachOp(Body(loop), [&](const Op& op) {
    nested = nested || (op.kind == kWhile && std::ranges::any_of(op.results, is_active));
  });
  Task task = part.task();
  task.allowance = reversal.allowance;
  EDDY_RETURN_IF_ERROR(stretch.Derive(std::move(task), nested, reversal.effort));

  const Values gradients = part.Start();
  Handover handover = ForwardWriter(loop, stretch, reversal).Run();
  part.Finish(BackwardWriter(stretch, std::move(handover), nested, *reversal.budget).Run(b, gradients));
  return absl::OkStatus();
}

}  // namespace eddy::autodiff
