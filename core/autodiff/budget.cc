#include "core/autodiff/budget.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/autodiff/remaking.h"
#include "core/autodiff/scalar.h"

namespace eddy::autodiff {

using ir::Builder;
using ir::DType;
using ir::Op;
using ir::OpKind;
using ir::Value;
using ir::Values;

Value* BytesHeld(Builder& b, const Values& values, const Values& beyond) {
  if (values.empty()) return b.Int(0);
  return b.Sized(OpKind::kNBytes, values, beyond, {{ir::Attr::kCounts, ir::Ints{std::ssize(values)}}});
}

Value* TensorBytes(Builder& b, const Values& values) {
  Values tensors;
  std::ranges::copy_if(values, std::back_inserter(tensors),
                       [](Value* v) { return v->type.is_tensor() && !v->type.is_scalar(); });
  Value* bytes = BytesHeld(b, tensors, {});
  if (!tensors.empty()) bytes->op->Set(ir::Attr::kByShape, true);
  return bytes;
}

Budget::Budget(ir::Program& program, const Activity& active, Tape& tape, std::optional<Allowance> allowance,
               absl::Status& status)
    : program_(program),
      tape_(tape),
      allowance_(allowance),
      status_(status),
      shared_(allowance.has_value() && allowance->shared),
      needed_{Undecided(DType::kBool), Undecided(DType::kBool), Undecided(DType::kBool)},
      room_for_backward_(Undecided(DType::kI64)) {
  ir::ForEachOp(program.body(), [&](const Op& op) {
    if (std::ranges::none_of(op.results, std::cref(active))) return;
    loops_ += op.kind == OpKind::kWhile && tape.variance().LoopDepth(*op.parent) == 0 ? 1 : 0;
    shared_ = shared_ || (op.kind == OpKind::kCheckpoint && ir::Contains(*op.regions[0], OpKind::kWhile));
  });
}

Value* Budget::Undecided(DType dtype) {
  Op* identity = last_ops_.emplace_back(program_.NewOp(OpKind::kStopGradient, program_.body(), {}));
  return program_.AddResult(*identity, ir::Type{dtype});
}

Value* Budget::Open(Builder& b) {
  Op& taker = *b.Create(OpKind::kStopGradient, {b.Int(0)});
  relay_.AddTaker(taker);
  return taker.result();
}

void Budget::Close(Builder& b, Value* left) { relay_.AddGiver(*b.Create(OpKind::kStopGradient, {left})); }

Value* Budget::SnapshotShare(Builder& b, Value* room) const { return Scalar(b, room) / (int64_t{2} * loops_); }

void Budget::Report(Value* overflowed, Value* least_room) {
  overflowed_.push_back(tape_.Lift(overflowed));
  least_rooms_.push_back(tape_.Lift(least_room));
}

Value* Budget::Keep(Value* value, Purpose purpose) {
  const bool is_free = value->type.is_scalar() || value->op == nullptr || value->op->kind == OpKind::kConstant;
  if (is_free || IsView(value, tape_.variance())) return tape_.Fetch(value);
  Value*& kept = kept_[{value, purpose}];
  if (kept == nullptr) {
    Builder b(program_, program_.body(), last_ops_, tape_.Source(value), status_);
    kept = b.Apply(OpKind::kKeepIf, {tape_.Lift(value), needed_[purpose]});
    purposes_[kept] = purpose;
  }
  return tape_.Fetch(kept);
}

ir::Location Budget::Blame(const Values& saved) const {
  const Value* cause = overflowed_.empty() ? nullptr : overflowed_.back();
  for (const Value* value : overflowed_.empty() ? saved : Values()) {
    if (value->op != nullptr && (cause == nullptr || UsualBytes(value->type) > UsualBytes(cause->type))) cause = value;
  }
  if (cause == nullptr) return {};
  ir::Location location = tape_.Source(cause);
  location.origin = location.origin.value_or(cause->op->kind);
  return location;
}

void Budget::Settle(const Values& saved) {
  if (overflowed_.empty() && allowance_.has_value() && !allowance_->enforced) return;
  ir::Region& body = program_.body();
  std::vector<Op*> first_ops;
  Value* room = allowance_.has_value() ? Builder(program_, body, first_ops, {}, status_)
                                             .Int(allowance_->bytes - (shared_ ? allowance_->inner_bytes() : 0))
                                       : program_.AddArgument(body, ir::Type{DType::kI64});
  body.ops.insert(body.ops.begin(), first_ops.begin(), first_ops.end());
  Builder b(program_, body, body.ops, Blame(saved), status_);
  for (Value* decided : {needed_[kTapes], room_for_backward_}) tape_.SetSource(decided, b.location());
  relay_.Run(b, room);
  Decide(b, room, saved);
  body.ops.insert(body.ops.end(), last_ops_.begin(), last_ops_.end());
}

void Budget::Decide(Builder& b, Value* room, const Values& saved) {
  const Values beyond = ir::Concatenated({program_.body().arguments, program_.body().results});
  const absl::flat_hash_set<const Value*> uncounted(beyond.begin(), beyond.end());
  Values always;
  std::array<Values, 3> by_purpose;
  for (Value* value : saved) {
    const auto found = purposes_.find(value);
    Value* held = found == purposes_.end() ? value : value->op->operands[0];
    if (!held->type.is_scalar() && !uncounted.contains(held))
      (found == purposes_.end() ? always : by_purpose[found->second]).push_back(held);
  }
  const auto bytes = [&](const Values& some, const Values& more = {}) {
    return Scalar(b, BytesHeld(b, ir::Concatenated({always, some, more}), beyond));
  };

  Scalar overflowed(b, b.Bool(false)), least_room(b, b.Int(0));
  for (Value* flag : overflowed_) overflowed = overflowed | flag;
  for (Value* least : least_rooms_) least_room = least_room.AtLeast(least);
  const Scalar has_tapes = (!overflowed) & (bytes(by_purpose[kTapes]) <= room);
  const Scalar bare = bytes(by_purpose[kRestart]), with_snapshots = bytes(by_purpose[kRestart], by_purpose[kSnapshots]);
  const Scalar spare = Scalar(b, room) - bare;
  const Scalar has_snapshots = (!has_tapes) & (with_snapshots - bare <= (spare / 2).AtMost(spare - least_room));
  needed_[kTapes]->op->operands = {has_tapes};
  needed_[kRestart]->op->operands = {!has_tapes};
  needed_[kSnapshots]->op->operands = {has_snapshots};
  room_for_backward_->op->operands = {(Scalar(b, room) - has_snapshots.Choose(with_snapshots, bare)).AtLeast(0)};
  if (allowance_.has_value() && allowance_->enforced) Enforce(b, has_tapes.Choose(b.Int(0), bare + least_room));
}

void Budget::Enforce(Builder& b, Value* needed) const {
  Value* budget = b.Int(allowance_->bytes);
  // Inner gradients keep more under a larger budget, so the figure leaves room for that.
  if (shared_) needed = (Scalar(b, needed) > budget).Choose(Scalar(b, needed) * 2, needed);
  b.Create(OpKind::kCheckBudget, {needed, budget});
}

}  // namespace eddy::autodiff
