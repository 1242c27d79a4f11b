#include "core/autodiff/reverse.h"

#include <algorithm>

#include "core/autodiff/rule.h"
#include "core/ir/error.h"

namespace eddy::autodiff {
namespace {

using ir::Builder;
using ir::Op;
using ir::OpKind;
using ir::Region;
using ir::Value;
using ir::Values;

// The backward code of an op must not run while its gradient is absent. So where that is decided at run time the code
// goes into a guard: an `if` on the gradient's flag. Neighbouring ops that depend on one flag share a guard. Guards do
// not nest, so that the depth of the backward program does not grow with the length of the forward one.
class Guards {
 public:
  Guards(Builder& b, Gradients& gradients) : b_(b), gradients_(gradients) {}

  // Where to write the backward code for these results, at least one of which has a gradient. Code with `own_guards`
  // copes with absent gradients itself.
  Builder Place(const Values& results, bool own_guards) {
    if (guard_ != nullptr &&
        !std::ranges::all_of(results, [&](Value* result) { return Belongs(result, own_guards); })) {
      Close();
    }
    if (guard_ == nullptr) {
      if (Value* flag = SoleFlag(results)) {
        guard_ = b_.For(*results[0]->op).Branch(OpKind::kIf, flag, 2);
        gradients_.OpenScope();
      }
    }
    if (guard_ == nullptr) return b_;
    for (Value* result : results) {
      const Gradient gradient = gradients_.Get(result);
      if (gradient.flag == guard_->operands[0]) gradients_.Set(result, {gradient.value});
    }
    return b_.In(*guard_->regions[0]);
  }

  void Close() {
    if (guard_ == nullptr) return;
    Builder b = b_.For(*guard_);
    gradients_.Merge(b, *std::exchange(guard_, nullptr), {gradients_.CloseScope(), {}});
  }

 private:
  // Whether the result's gradient is absent whenever the open guard is skipped, and needs no further guard within.
  bool Belongs(const Value* result, bool own_guards) const {
    const Value* flag = guard_->operands[0];
    const Gradient outside = gradients_.Outside(result), inside = gradients_.Get(result);
    return (outside.absent() || outside.flag == flag) && (own_guards || inside.flag == nullptr || inside.flag == flag);
  }

  // The flag of all the gradients that are not absent, if they share one.
  Value* SoleFlag(const Values& results) const {
    Value* flag = nullptr;
    for (const Value* result : results) {
      const Gradient gradient = gradients_.Get(result);
      if (gradient.absent()) continue;
      if (gradient.certain() || (flag != nullptr && flag != gradient.flag)) return nullptr;
      flag = gradient.flag;
    }
    return flag;
  }

  Builder& b_;
  Gradients& gradients_;
  Op* guard_ = nullptr;
};

absl::Status ReversePlain(Op& op, int result, Builder& b, Gradients& gradients, Tape& tape) {
  Rule rule(b, op, result, gradients.Take(op.results[result]).value, gradients, tape);
  for (auto family : {ApplyElementwiseRule, ApplyReductionRule, ApplyLinearRule, ApplyArrayRule}) {
    if (family(rule)) return absl::OkStatus();
  }
  return ir::AtOp(absl::InternalError("the op has no gradient rule"), op);
}

// The same branch is taken again. Each carries on from the gradients that outer values have so far.
absl::Status ReverseBranches(Op& op, Builder& b, Reversal& reversal) {
  Gradients& gradients = reversal.gradients;
  Tape& tape = reversal.tape;
  std::vector<Gradient> seeds;
  for (Value* result : op.results) seeds.push_back(gradients.Take(result));
  Op& mirror = *b.Branch(op.kind, tape.Fetch(op.operands[0]), static_cast<int>(op.regions.size()));
  std::vector<Gradients::Changes> changes;
  for (size_t index = 0; index < op.regions.size(); ++index) {
    const Region& forward = *op.regions[index];
    Region& backward = *mirror.regions[index];
    Builder inside = b.In(backward);
    tape.Enter(forward, backward);
    gradients.OpenScope();
    for (size_t i = 0; i < seeds.size(); ++i) gradients.Accumulate(inside, forward.results[i], seeds[i]);
    EDDY_RETURN_IF_ERROR(Reverse(forward, inside, reversal));
    changes.push_back(gradients.CloseScope());
    tape.Leave(forward);
  }
  gradients.Merge(b, mirror, changes);
  return absl::OkStatus();
}

ir::Counting Mirrored(ir::Counting counting) {
  using enum ir::Counting;
  switch (counting) {
    case kPlain:
      return kReversed;
    case kReversed:
      return kPlain;
    case kStretch:
      return kReversedStretch;
    case kReversedStretch:
      return kStretch;
    default:
      return counting;
  }
}

// A loop that undoes the trips from last to first. It carries the gradients of the state, which each trip replaces, and
// those of the outer values that the body uses, which each trip adds to.
class LoopReverser {
 public:
  LoopReverser(Op& loop, Builder& b, Reversal& reversal)
      : loop_(loop), b_(b), reversal_(reversal), gradients_(reversal.gradients), tape_(reversal.tape) {}

  absl::Status Run() {
    Region& forward = Body(loop_);
    for (size_t i = 0; i < loop_.operands.size(); ++i) {
      if (!gradients_.IsActive(forward.arguments[i])) continue;
      Value* result = loop_.results[i];
      state_.push_back({.index = i,
                        .primal = forward.arguments[i],
                        .start = gradients_.Explicit(b_, result, gradients_.Take(result))});
    }
    for (Value* captured : ir::Captures(loop_)) {
      if (gradients_.IsActive(captured))
        outer_.push_back({.primal = captured, .start = gradients_.Explicit(b_, captured, gradients_.Get(captured))});
    }
    Value* trip = OpenMirror();

    Region& backward = Body(*mirror_);
    Builder inside = b_.In(backward);
    tape_.Enter(forward, backward, trip);
    gradients_.OpenScope();
    for (const Lane& lane : outer_) gradients_.Set(lane.primal, lane.inside());
    for (const Lane& lane : state_) gradients_.Accumulate(inside, forward.results[lane.index], lane.inside());
    EDDY_RETURN_IF_ERROR(Reverse(forward, inside, reversal_));
    for (const std::vector<Lane>* lanes : {&state_, &outer_}) {
      for (const Lane& lane : *lanes) {
        const Gradient gradient = gradients_.Get(lane.primal);
        backward.results[lane.value.index] = gradients_.Dense(inside, lane.primal, gradient);
        backward.results[lane.flag.index] = Gradients::Flag(inside, gradient);
      }
    }
    gradients_.CloseScope();
    tape_.Leave(forward);

    for (const Lane& lane : outer_) gradients_.Advance(lane.primal, {lane.value.result, lane.flag.result});
    for (const Lane& lane : state_)
      gradients_.Accumulate(b_, loop_.operands[lane.index], {lane.value.result, lane.flag.result});
    return absl::OkStatus();
  }

 private:
  // One gradient that the mirror carries. Most flags turn out to be constant, and are folded away afterwards.
  struct Lane {
    size_t index = 0;
    Value* primal;
    Gradient start;
    Builder::Carried value = {};
    Builder::Carried flag = {};

    Gradient inside() const { return {value.in_body, flag.in_body}; }
  };

  // Returns the number of the trip to undo.
  Value* OpenMirror() {
    Value* last = b_.Subtract(tape_.TripCount(loop_), b_.Int(1));
    mirror_ = b_.Loop();
    mirror_->location.counting = Mirrored(loop_.location.counting);
    const Builder::Carried trip = b_.AddCarried(*mirror_, last, last->type);
    Builder condition = b_.In(Condition(*mirror_)), body = b_.In(Body(*mirror_));
    Condition(*mirror_).results = {condition.Apply(OpKind::kGreaterEqual, {trip.in_condition, condition.Int(0)})};
    Body(*mirror_).results[trip.index] = body.Subtract(trip.in_body, body.Int(1));
    for (std::vector<Lane>* lanes : {&state_, &outer_}) {
      for (Lane& lane : *lanes) {
        lane.value = b_.AddCarried(*mirror_, lane.start.value, CarriedGradientType(lane.primal->type));
        lane.flag = b_.AddCarried(*mirror_, lane.start.flag, lane.start.flag->type);
      }
    }
    return trip.in_body;
  }

  Op& loop_;
  Builder& b_;
  Reversal& reversal_;
  Gradients& gradients_;
  Tape& tape_;
  std::vector<Lane> state_, outer_;
  Op* mirror_ = nullptr;
};

absl::Status ReverseWithRegions(Op& op, Builder& b, Reversal& reversal) {
  switch (op.kind) {
    case OpKind::kWhile:
      return reversal.budget != nullptr ? ReverseBudgetedLoop(op, b, reversal) : LoopReverser(op, b, reversal).Run();
    case OpKind::kCustomGradient:
      return ReverseCustomGradient(op, b, reversal);
    case OpKind::kCheckpoint:
      return ReverseCheckpoint(op, b, reversal);
    default:
      return ReverseBranches(op, b, reversal);
  }
}

}  // namespace

absl::Status Reverse(const Region& region, Builder& b, Reversal& reversal) {
  Gradients& gradients = reversal.gradients;
  Tape& tape = reversal.tape;
  const auto has_gradient = [&](const Value* value) { return !gradients.Get(value).absent(); };
  Guards guards(b, gradients);
  for (auto position = region.ops.rbegin(); position != region.ops.rend(); ++position) {
    ir::Pace();
    EDDY_RETURN_IF_ERROR(tape.status());
    Op& op = **position;
    if (!op.regions.empty()) {
      if (std::ranges::none_of(op.results, has_gradient)) continue;
      Builder place = guards.Place(op.results, /*own_guards=*/true).ForGradientOf(op);
      EDDY_RETURN_IF_ERROR(ir::AtOp(ReverseWithRegions(op, place, reversal), op));
      continue;
    }
    // If it is active it is a source, and its gradient is the answer.
    if (op.kind == OpKind::kArrayNew) continue;
    for (int result = 0; result < std::ssize(op.results); ++result) {
      if (!has_gradient(op.results[result])) continue;
      Builder place = guards.Place({op.results[result]}, /*own_guards=*/false).ForGradientOf(op);
      EDDY_RETURN_IF_ERROR(ReversePlain(op, result, place, gradients, tape));
    }
  }
  guards.Close();
  return absl::OkStatus();
}

}  // namespace eddy::autodiff
