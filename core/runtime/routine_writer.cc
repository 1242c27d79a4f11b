#include "core/runtime/routine_writer.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace eddy::runtime {
namespace {

using ir::Op;
using kernels::Register;
using kernels::Step;
using Steps = std::vector<Step>;
using enum ir::OpKind;

Register RegisterOf(Slot slot, const ir::Value* value = nullptr) {
  return {slot.index, slot.dtype, value != nullptr ? ir::ScalarConstant(value) : nullptr};
}

// Whether the op reads or writes one scalar of its first operand.
bool TouchesOneScalar(const Op& op) {
  const auto scalars = [&] {
    return std::all_of(op.operands.begin() + 1, op.operands.end(),
                       [](const ir::Value* v) { return v->type.is_scalar(); });
  };
  switch (op.kind) {
    case kArrayRead:
    case kArrayAppend:
    case kTapeAppend:
      return op.operands[0]->type.Element().is_scalar();
    case kGather:
      return op.result()->type.is_scalar() && op.operands[0]->type.rank() <= kernels::Window::kMaxRank;
    case kScatter:
    case kScatterAdd:
      return scalars() && op.operands[0]->type.rank() <= kernels::Window::kMaxRank;
    default:
      return false;
  }
}

// The ops that update one scalar of a carried value, and are all that the loop does with it.
absl::flat_hash_set<const Op*> SoleUpdates(const Op& loop) {
  absl::flat_hash_map<const ir::Value*, int> uses;
  const auto count = [&](const ir::Values& values) {
    for (const ir::Value* value : values) ++uses[value];
  };
  for (const ir::Region* region : loop.regions) {
    count(region->results);
    ir::ForEachOp(*region, [&](const Op& op) {
      count(op.operands);
      for (const ir::Region* inner : op.regions) count(inner->results);
    });
  }
  absl::flat_hash_set<const Op*> updates;
  for (size_t i = 0; i < loop.operands.size(); ++i) {
    const ir::Value *before = Body(loop).arguments[i], *after = Body(loop).results[i];
    if (before->type.is_scalar() || after->op == nullptr || !TouchesOneScalar(*after->op) ||
        after->op->operands[0] != before)
      continue;
    if (uses[before] == 1 && uses[after] == 1 && uses[Condition(loop).arguments[i]] == 0) updates.insert(after->op);
  }
  return updates;
}

class Writer {
 public:
  Routine Write(const Instruction& loop) && {
    WriteTrips(loop, routine_.steps);
    Step stores = {.kind = Step::Kind::kAction, .action = Add({.kind = Action::Kind::kMove})};
    for (Slot slot : loop.state) {
      if (slot.scalar) stores.in.push_back(RegisterOf(slot));
    }
    routine_.steps.push_back(std::move(stores));
    return std::move(routine_);
  }

 private:
  // The innermost loop around the steps that are being written. Windows last for one run of it.
  struct Scope {
    const Op& loop;
    const absl::flat_hash_set<const Op*> updates;
    Steps before, after;
  };

  int Add(Action action) {
    routine_.actions.push_back(std::move(action));
    return static_cast<int>(routine_.actions.size()) - 1;
  }

  void WriteMove(Action move, Steps& steps) {
    if (!move.transfers.empty() || !move.drops.empty())
      steps.push_back({.kind = Step::Kind::kAction, .action = Add(std::move(move))});
  }

  void WriteDrops(absl::Span<const int> drops, Steps& steps) {
    WriteMove({.kind = Action::Kind::kMove, .drops = {drops.begin(), drops.end()}}, steps);
  }

  void WriteTransfers(const Slots& from, const Slots& to, Steps& steps) {
    Step scalars = {.kind = Step::Kind::kMove};
    Action others = {.kind = Action::Kind::kMove};
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i].scalar) {
        scalars.in.push_back(RegisterOf(from[i]));
        scalars.out.push_back(RegisterOf(to[i]));
      } else {
        others.transfers.emplace_back(from[i], to[i]);
      }
    }
    steps.push_back(std::move(scalars));
    WriteMove(std::move(others), steps);
  }

  Steps WriteBlock(const Block& block, Scope& scope) {
    Steps steps;
    WriteDrops(block.dead_on_entry, steps);
    for (const Instruction& instruction : block.code) WriteInstruction(instruction, scope, steps);
    return steps;
  }

  void WriteTrips(const Instruction& loop, Steps& steps) {
    Scope scope = {*loop.op, SoleUpdates(*loop.op)};
    const Block &condition = loop.blocks[0], &body = loop.blocks[1];
    Step trips = {.kind = Step::Kind::kLoop,
                  .in = {RegisterOf(condition.results[0])},
                  .action = Add({.kind = Action::Kind::kPoll})};
    trips.blocks = {WriteBlock(condition, scope), WriteBlock(body, scope)};
    // Tensors and arrays wait in the result slots, because a body may yield its arguments in another order.
    Slots from, to, waiting, next;
    for (size_t i = 0; i < loop.state.size(); ++i) {
      if (scope.updates.contains(Body(*loop.op).results[i]->op) && !loop.state[i].scalar) continue;
      from.push_back(body.results[i]);
      to.push_back(loop.state[i].scalar ? loop.state[i] : loop.out[i]);
      if (loop.state[i].scalar) continue;
      waiting.push_back(loop.out[i]);
      next.push_back(loop.state[i]);
    }
    from.insert(from.end(), waiting.begin(), waiting.end());
    to.insert(to.end(), next.begin(), next.end());
    WriteTransfers(from, to, trips.blocks[1]);
    std::ranges::move(scope.before, std::back_inserter(steps));
    steps.push_back(std::move(trips));
    std::ranges::move(scope.after, std::back_inserter(steps));
  }

  void WriteInstruction(const Instruction& instruction, Scope& scope, Steps& steps) {
    const Op& op = *instruction.op;
    ++routine_.instructions;
    ++routine_.native;
    if (op.kind == kWhile) {
      WriteTransfers(instruction.in, instruction.state, steps);
      WriteTrips(instruction, steps);
      WriteTransfers(instruction.state, instruction.out, steps);
      return WriteDrops(instruction.dead, steps);
    }
    Step step = {.kind = Step::Kind::kScalarOp, .op = &op};
    Action action = {.kind = Action::Kind::kRun, .instruction = &instruction};
    for (size_t i = 0; i < instruction.in.size(); ++i) {
      if (instruction.in[i].scalar) step.in.push_back(RegisterOf(instruction.in[i], op.operands[i]));
    }
    if (!instruction.blocks.empty()) {
      step.kind = Step::Kind::kBranch;
      for (const Block& block : instruction.blocks)
        WriteTransfers(block.results, instruction.out, step.blocks.emplace_back(WriteBlock(block, scope)));
      step.action = Add(std::move(action));
      steps.push_back(std::move(step));
      return WriteDrops(instruction.dead, steps);
    }
    for (Slot slot : instruction.out) {
      if (slot.scalar) step.out.push_back(RegisterOf(slot));
    }
    if (!UseWindow(instruction, scope, step, action) &&
        (step.in.size() < instruction.in.size() || step.out.size() < instruction.out.size())) {
      step.kind = Step::Kind::kAction;
      --routine_.native;
    }
    step.action = Add(std::move(action));
    steps.push_back(std::move(step));
  }

  bool UseWindow(const Instruction& instruction, Scope& scope, Step& step, Action& action) {
    const Op& op = *instruction.op;
    const bool looks = (op.kind == kArrayRead || op.kind == kGather) && TouchesOneScalar(op) &&
                       op.operands[0]->region->Encloses(scope.loop.parent);
    if (!looks && !scope.updates.contains(&op)) return false;
    using enum Step::Kind;
    step.kind = looks ? kLoad : op.kind == kScatter ? kStore : op.kind == kScatterAdd ? kAddTo : kAppend;
    action.kind = looks ? Action::Kind::kRunAndLook : Action::Kind::kRunAndKeep;
    step.window = action.window = routine_.windows++;
    scope.before.push_back({.kind = kEmptyWindow, .window = step.window});
    if (step.kind == kAppend)
      scope.after.push_back({.kind = kAction, .action = Add({Action::Kind::kSettle, &instruction, step.window})});
    return true;
  }

  Routine routine_;
};

}  // namespace

Routine WriteRoutine(const Instruction& loop) { return Writer().Write(loop); }

}  // namespace eddy::runtime
