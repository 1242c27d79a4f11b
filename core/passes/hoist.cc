// Moves what is the same on every trip out of loops.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/ir/copier.h"
#include "core/passes/optimize.h"

namespace eddy::passes {
namespace {

using ir::Builder;
using ir::Op;
using ir::Region;
using ir::Value;
using enum ir::OpKind;

// A guard repeats the loop's condition, and adds a level of nesting.
constexpr size_t kLongestRepeatedCondition = 16;
constexpr int kDeepestGuardedBody = 8;

bool CanMove(const Op& op) {
  return op.regions.empty() && !op.info().Has(ir::kEffect) && op.kind != kNBytes && op.kind != kTapeAppend;
}

// Whether it cannot fail, and takes no time to speak of.
bool IsFree(const Op& op) {
  if (op.kind == kConstant || op.kind == kSize || op.kind == kArraySize || op.kind == kTranspose ||
      op.kind == kStopGradient)
    return true;
  if (op.info().rule != ir::TypeRule::kElementwise || !op.result()->type.is_scalar()) return false;
  return ir::IsFloat(op.result()->type.dtype) || (op.kind != kFloorDivide && op.kind != kRemainder && op.kind != kPow);
}

bool IsView(const Op& op) {
  const auto is_scalar = [](const Value* value) { return value->type.is_scalar(); };
  const bool picks = op.kind == kGather && std::all_of(op.operands.begin() + 1, op.operands.end(), is_scalar);
  return picks || op.kind == kSlice || op.kind == kReshape || op.kind == kBroadcast || op.kind == kBroadcastSize;
}

bool HasEffect(const Op& op) {
  ir::Pace();
  const auto in_region = [](const Region* region) {
    return std::ranges::any_of(region->ops, [](const Op* inner) { return HasEffect(*inner); });
  };
  return op.info().Has(ir::kEffect) || std::ranges::any_of(op.regions, in_region);
}

void Append(Op& op, Region& region) {
  ir::Pace();
  region.ops.push_back(&op);
  op.parent = &region;
  for (Value* result : op.results) result->region = &region;
}

// Appends a loop to `outside`, after its invariants. Those that are not free go with the loop under a guard, so that
// they run only if it has a trip.
class LoopHoister {
 public:
  LoopHoister(Builder outside, Op& loop, Hoisting hoisting) : outside_(outside), loop_(loop), hoisting_(hoisting) {}

  void Run() {
    Take(Condition(loop_), Runs::kAlways);
    const std::vector<Op*>& condition = Condition(loop_).ops;
    const bool can_guard = condition.size() <= kLongestRepeatedCondition &&
                           std::ranges::all_of(condition, [](const Op* op) { return CanMove(*op); }) &&
                           ir::Depth(Body(loop_)) <= kDeepestGuardedBody;
    Take(Body(loop_), can_guard ? Runs::kOnEachTrip : Runs::kPerhaps);
    guarded_.empty() ? Append(loop_, outside_.region()) : Guard();
  }

 private:
  enum class Runs { kAlways, kOnEachTrip, kPerhaps };

  void Take(Region& region, Runs runs) {
    const auto is_outside = [&](const Value* value) { return value->region->Encloses(&outside_.region()); };
    const auto is_invariant = [&](const Value* value) { return is_outside(value) || under_guard_.contains(value); };
    std::erase_if(region.ops, [&](Op* op) {
      ir::Pace();
      if (op->info().rule == ir::TypeRule::kBranch) {
        for (Region* branch : op->regions) Take(*branch, Runs::kPerhaps);
      }
      // An error must not overtake an effect.
      if (runs != Runs::kPerhaps && HasEffect(*op)) runs = Runs::kPerhaps;
      const bool may_cost = runs != Runs::kPerhaps && (hoisting_ == Hoisting::kAll || IsView(*op));
      if (!CanMove(*op) || !(may_cost || IsFree(*op)) || !std::ranges::all_of(op->operands, is_invariant)) return false;
      op->location.is_hoisted = true;
      if ((runs == Runs::kAlways || IsFree(*op)) && std::ranges::all_of(op->operands, is_outside)) {
        Append(*op, outside_.region());
      } else {
        guarded_.push_back(op);
        under_guard_.insert(op->results.begin(), op->results.end());
      }
      return true;
    });
  }

  void Guard() {
    ir::Values captures;
    // The body's own captures are not all in sight yet, and the condition does not need them.
    Op only_condition{.kind = kWhile, .regions = {&Condition(loop_)}};
    Condition(loop_).parent = &only_condition;
    const std::unique_ptr<ir::Program> condition = ir::Outline(Condition(loop_), captures);
    Condition(loop_).parent = &loop_;
    Op& guard =
        *outside_.Branch(kIf, ir::Inline(outside_, *condition, ir::Concatenated({loop_.operands, captures}))[0], 2);

    // The guard takes over the loop's results, so that their uses need not change.
    guard.results = std::exchange(loop_.results, {});
    for (Value* result : guard.results) {
      result->op = &guard;
      outside_.program().AddResult(loop_, result->type);
    }
    for (Op* op : guarded_) Append(*op, *guard.regions[0]);
    Append(loop_, *guard.regions[0]);
    guard.regions[0]->results = loop_.results;
    guard.regions[1]->results = loop_.operands;
  }

  Builder outside_;
  Op& loop_;
  const Hoisting hoisting_;
  std::vector<Op*> guarded_;
  absl::flat_hash_set<const Value*> under_guard_;
};

void HoistWithin(Builder b, Hoisting hoisting) {
  for (Op* op : std::exchange(b.region().ops, {})) {
    for (Region* inner : op->regions) HoistWithin(b.In(*inner), hoisting);
    op->kind == kWhile ? LoopHoister(b.For(*op), *op, hoisting).Run() : Append(*op, b.region());
  }
}

}  // namespace

void HoistInvariants(ir::Program& program, Hoisting hoisting, absl::Status& status) {
  HoistWithin(Builder(program, program.body(), program.body().ops, {}, status), hoisting);
}

}  // namespace eddy::passes
