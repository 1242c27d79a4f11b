#include "core/autodiff/stretch.h"

#include "core/autodiff/part.h"
#include "core/autodiff/scalar.h"
#include "core/ir/copier.h"
#include "core/ir/error.h"
#include "core/ir/verifier.h"
#include "core/passes/strip.h"

namespace eddy::autodiff {
namespace {

using ir::Builder;
using ir::Concatenated;
using ir::Value;
using ir::Values;

// An inner gradient that is run again must decide as it did, or its tapes would not match their cotangents. What values
// share may differ by then, and their shapes cannot.
void MeasureByShape(ir::Program& program) {
  ir::ForEachOp(program.body(), [](ir::Op& op) {
    if (op.Find(ir::Attr::kByShape) != nullptr) op.Set(ir::Attr::kByShape, true);
  });
}

std::unique_ptr<ir::Program> Silent(const ir::Program& program) {
  std::unique_ptr<ir::Program> copy = program.Clone();
  passes::StripEffects(copy->body());
  return copy;
}

Values Inputs(Builder& b, const Values& state, const Values& captures, Value* count, Value* more) {
  return Concatenated({state, captures, {count, more != nullptr ? more : b.Bool(true), b.Bool(more != nullptr)}});
}

}  // namespace

Stretch::Stretch(const ir::Op& loop)
    : condition_(ir::Outline(ir::Condition(loop), captures_)),
      body_(ir::Outline(Body(loop), captures_)),
      width_(loop.operands.size()),
      location_(loop.location) {
  MeasureByShape(*condition_);
  MeasureByShape(*body_);
}

void Stretch::WriteTrips(absl::Status& status) {
  const ir::Type number{ir::DType::kI64}, truth{ir::DType::kBool};
  ir::Region& region = trips_.body();
  const Values inputs = ir::AddInputsLike(trips_, body_->body().arguments);
  const Values start(inputs.begin(), inputs.begin() + width_), captures(inputs.begin() + width_, inputs.end());
  Value* count = trips_.AddArgument(region, number);
  Value* more = trips_.AddArgument(region, truth);
  Value* tests = trips_.AddArgument(region, truth);

  const auto go_on = [&](Builder& in, const Values& carried) -> Value* {
    const Progress now = Read(carried);
    return (Scalar(in, now.trips) < count) & now.more;
  };
  // The condition is tested at the end of a trip, so that it runs once for each state however the loop is cut.
  const auto trip = [&](Builder& in, const Values& carried) {
    const Progress now = Read(carried);
    const Values next = ir::Inline(in, *body_, Concatenated({now.state, captures}));
    const Values verdict = in.If(
        tests, [&](Builder& b) { return Values{Condition(b, next, captures)}; },
        [](Builder& b) { return Values{b.Bool(true)}; });
    return Concatenated({next, verdict, {Scalar(in, now.trips) + 1}});
  };
  Builder b(trips_, region, region.ops,
            {trips_.InternFile(location_.file), location_.line, location_.origin.value_or(ir::OpKind::kWhile)}, status);
  const Values first = Concatenated({start, {more, b.Int(0)}});
  region.results = b.While(first, ir::TypesOf(first), go_on, trip);
  region.ops.back()->location.counting = HasUsersTrips() ? ir::Counting::kStretch : ir::Counting::kSchedule;
}

absl::Status Stretch::Derive(Task task, bool nested, Effort& effort) {
  absl::Status status;
  WriteTrips(status);
  EDDY_RETURN_IF_ERROR(status);
  EDDY_RETURN_IF_ERROR(ir::Reinfer(trips_));
  task.keeping = Task::Keeping::kWhileItFits;
  EDDY_ASSIGN_OR_RETURN(taped_, DeriveHalves(trips_, task, effort));
  silent_trips_ = Silent(trips_);
  silent_taped_ = Silent(*taped_.forward);
  if (!nested) return absl::OkStatus();
  task.keeping = Task::Keeping::kWithinRoom;
  EDDY_ASSIGN_OR_RETURN(lone_trip_, DeriveHalves(*Silent(*body_), task, effort));
  return absl::OkStatus();
}

Stretch::Progress Stretch::Read(const Values& outputs) const {
  return {Values(outputs.begin(), outputs.begin() + width_), outputs[width_], outputs[width_ + 1]};
}

void Stretch::MarkFirstTrip(Value* user) const {
  if (HasUsersTrips()) user->op->location.counting = ir::Counting::kFirstTrip;
}

Value* Stretch::Condition(Builder& b, const Values& state, const Values& captures) const {
  return ir::Inline(b, *condition_, Concatenated({state, captures}))[0];
}

Stretch::Progress Stretch::Run(Builder& b, const Values& state, const Values& captures, Value* count,
                               Value* more) const {
  return Read(ir::Inline(b, more != nullptr ? trips_ : *silent_trips_, Inputs(b, state, captures, count, more)));
}

Stretch::Taped Stretch::Tape(Builder& b, const Values& state, const Values& captures, Value* count, Value* more,
                             Value* room) const {
  const Values inputs = Concatenated({Inputs(b, state, captures, count, more), {room}});
  const size_t written = b.ops().size();
  const Values outputs = ir::Inline(b, more != nullptr ? *taped_.forward : *silent_taped_, inputs);
  // The first time round it starts from the loop's first trip, before any schedule.
  for (ir::Op* op : absl::MakeSpan(b.ops()).subspan(written)) {
    if (more != nullptr && op->location.counting == ir::Counting::kStretch)
      op->location.counting = ir::Counting::kPlain;
  }
  return {Read(outputs), taped_.SavedFrom(inputs, outputs), outputs.back()};
}

Values Stretch::Undo(Builder& b, const Values& saved, const Values& gradients) const {
  return ir::Inline(b, *taped_.backward, Concatenated({saved, gradients}));
}

Values Stretch::UndoLoneTrip(Builder& b, const Values& state, const Values& captures, Value* room,
                             const Values& gradients) const {
  return RunBothHalves(b, lone_trip_, Concatenated({state, captures, {room}}), gradients);
}

}  // namespace eddy::autodiff
