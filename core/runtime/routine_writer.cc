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

constexpr int kInstructionCost = 6;
constexpr int kStagingCost = 2;

struct Place {
  Slot slot;
  const ir::Value* value;
};
using Places = std::vector<Place>;

Places PlacesOf(const Slots& slots, const ir::Values& values) {
  Places places;
  for (size_t i = 0; i < slots.size(); ++i) places.push_back({slots[i], values[i]});
  return places;
}

Places StateOf(const Instruction& loop) { return PlacesOf(loop.state, Body(*loop.op).arguments); }

// The ops that are all that a loop does with a carried value, and give its next one.
absl::flat_hash_set<const Op*> SoleUsers(const Op& loop) {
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
  absl::flat_hash_set<const Op*> users;
  for (size_t i = 0; i < loop.operands.size(); ++i) {
    const ir::Value *before = Body(loop).arguments[i], *after = Body(loop).results[i];
    if (after->op == nullptr || after->op->operands.empty() || after->op->operands[0] != before) continue;
    if (after == after->op->result() && uses[before] == 1 && uses[after] == 1 &&
        uses[Condition(loop).arguments[i]] == 0)
      users.insert(after->op);
  }
  return users;
}

class Writer {
 public:
  Writer(const Instruction& loop, bool holds_tensors) : loop_(loop), holds_tensors_(holds_tensors) {}

  Routine Write() && {
    Steps trips;
    WriteTrips(loop_, trips);
    if (gains_a_shape_) return {};
    Call end;
    for (const Place& place : StateOf(loop_)) {
      Give(place, end);
      if (IsHeld(place.value)) Receive(place, start_);
    }
    end.action.drops.clear();
    if (!start_.step.out.empty()) routine_.steps.push_back(Add(std::move(start_)));
    std::ranges::move(trips, std::back_inserter(routine_.steps));
    routine_.steps.push_back(Add(std::move(end)));
    return std::move(routine_);
  }

 private:
  // The innermost loop around the steps that are being written. Windows last for one run of it.
  struct Scope {
    const Op& loop;
    absl::flat_hash_set<const Op*> updates;
    Steps before, after;
  };
  // A step with its action.
  struct Call {
    Step step = {.kind = Step::Kind::kAction};
    Action action = {.kind = Action::Kind::kMove};
  };

  bool IsHeld(const ir::Value* value) const { return holds_tensors_ && kernels::FitsRegister(value->type); }
  bool InRegister(const ir::Value* value) const { return value->type.is_scalar() || IsHeld(value); }
  // It stays in its slot as well.
  bool IsCaptured(const ir::Value* value) const { return value->region->Encloses(loop_.op->parent); }

  Register RegisterOf(const Place& place) {
    const auto& [slot, value] = place;
    if (slot.scalar) return {slot.index, slot.dtype, ir::ScalarConstant(value)};
    const auto [entry, added] = indices_.try_emplace(value, routine_.tensor_words);
    const Register held = {entry->second, slot.dtype, nullptr, static_cast<int>(ir::ElementCount(value->type.shape))};
    if (!added) return held;
    routine_.tensor_words += static_cast<int>((held.elements * ir::ByteWidth(slot.dtype) + 7) / 8);
    if (IsCaptured(value)) {
      start_.step.out.push_back(held);
      start_.action.out.push_back({slot, &value->type, held.index});
    }
    return held;
  }

  // These pass a value that is in a register to an action, and from one.
  void Give(const Place& place, Call& call) {
    if (!InRegister(place.value)) return;
    const Register given = call.step.in.emplace_back(RegisterOf(place));
    if (place.slot.scalar || IsCaptured(place.value)) return;
    call.action.in.push_back({place.slot, &place.value->type, given.index});
    call.action.drops.push_back(place.slot.index);
  }
  void Receive(const Place& place, Call& call) {
    if (!InRegister(place.value)) return;
    const Register received = call.step.out.emplace_back(RegisterOf(place));
    if (place.slot.scalar) return;
    call.action.out.push_back({place.slot, &place.value->type, received.index});
    call.action.drops.push_back(place.slot.index);
  }

  // A slot serves values of different types in turn.
  void NoteOwners(const Places& places) {
    for (const auto& [slot, value] : places) {
      if (!slot.scalar) is_held_[slot.index] = IsHeld(value);
    }
  }

  Step Add(Call call) {
    const Action& action = call.action;
    if (call.step.kind == Step::Kind::kAction && action.kind != Action::Kind::kSettle && depth_ > 0) {
      routine_.action_cost += action.kind == Action::Kind::kRun ? kInstructionCost : 1 + std::ssize(action.transfers);
      routine_.action_cost += kStagingCost * (2 * std::ssize(action.in) + std::ssize(action.out));
    }
    call.step.action = static_cast<int>(routine_.actions.size());
    routine_.actions.push_back(std::move(call.action));
    return std::move(call.step);
  }

  void WriteDrops(absl::Span<const int> drops, Steps& steps) {
    Call call;
    std::ranges::copy_if(drops, std::back_inserter(call.action.drops), [&](int slot) { return !is_held_[slot]; });
    if (!call.action.drops.empty()) steps.push_back(Add(std::move(call)));
  }

  // Those between registers are made all at once, and the others before that, in order.
  void WriteTransfers(const Places& from, const Places& to, Steps& steps) {
    Step registers = {.kind = Step::Kind::kMove};
    Call others;
    for (size_t i = 0; i < from.size(); ++i) {
      if (InRegister(from[i].value) && InRegister(to[i].value)) {
        registers.in.push_back(RegisterOf(from[i]));
        registers.out.push_back(RegisterOf(to[i]));
        continue;
      }
      Give(from[i], others);
      others.action.transfers.emplace_back(from[i].slot, to[i].slot);
      gains_a_shape_ |= InRegister(to[i].value);
    }
    if (!others.action.transfers.empty()) steps.push_back(Add(std::move(others)));
    steps.push_back(std::move(registers));
  }

  Steps WriteBlock(const Block& block, Scope& scope) {
    Steps steps;
    WriteDrops(block.dead_on_entry, steps);
    for (const Instruction& instruction : block.code) WriteInstruction(instruction, scope, steps);
    return steps;
  }

  void WriteTrips(const Instruction& loop, Steps& steps) {
    const Op& op = *loop.op;
    const Places state = StateOf(loop);
    NoteOwners(state);
    for (size_t i = 0; i < state.size(); ++i) {
      if (!IsHeld(state[i].value)) continue;
      const int index = RegisterOf(state[i]).index;
      indices_[Condition(op).arguments[i]] = index;
    }
    Scope scope = {op, SoleUsers(op)};
    absl::erase_if(scope.updates, [&](const Op* user) { return !TouchesOneElement(*user) || IsRead(*user); });
    const Block &condition = loop.blocks[0], &body = loop.blocks[1];
    Step trips = Add({.step = {.kind = Step::Kind::kLoop}, .action = {.kind = Action::Kind::kPoll}});
    ++depth_;
    trips.in = {RegisterOf({condition.results[0], Condition(op).results[0]})};
    trips.blocks = {WriteBlock(condition, scope), WriteBlock(body, scope)};
    // What is not in registers waits in the result slots, because a body may yield its arguments in another order.
    Places from, to, waiting, next;
    for (size_t i = 0; i < state.size(); ++i) {
      const ir::Value* yielded = Body(op).results[i];
      if (scope.updates.contains(yielded->op) && !yielded->type.is_scalar()) continue;
      const Place passing = {loop.next[i], state[i].value};
      from.push_back({body.results[i], yielded});
      to.push_back(InRegister(passing.value) ? state[i] : passing);
      if (InRegister(passing.value)) continue;
      waiting.push_back(passing);
      next.push_back(state[i]);
    }
    from.insert(from.end(), waiting.begin(), waiting.end());
    to.insert(to.end(), next.begin(), next.end());
    WriteTransfers(from, to, trips.blocks[1]);
    --depth_;
    std::ranges::move(scope.before, std::back_inserter(steps));
    steps.push_back(std::move(trips));
    std::ranges::move(scope.after, std::back_inserter(steps));
  }

  void WriteInstruction(const Instruction& instruction, Scope& scope, Steps& steps) {
    const Op& op = *instruction.op;
    const Places in = PlacesOf(instruction.in, op.operands), out = PlacesOf(instruction.out, op.results);
    NoteOwners(out);
    ++routine_.instructions;
    ++routine_.native;
    if (op.kind == kWhile) {
      WriteTransfers(in, StateOf(instruction), steps);
      WriteTrips(instruction, steps);
      WriteTransfers(StateOf(instruction), out, steps);
      return WriteDrops(instruction.dead, steps);
    }
    Call call = {.step = {.kind = Step::Kind::kOp, .op = &op},
                 .action = {.kind = Action::Kind::kRun, .instruction = &instruction}};
    for (const Place& place : in) Give(place, call);
    if (!instruction.blocks.empty()) {
      call.step.kind = Step::Kind::kBranch;
      for (size_t i = 0; i < instruction.blocks.size(); ++i) {
        const Block& block = instruction.blocks[i];
        Steps& branch = call.step.blocks.emplace_back(WriteBlock(block, scope));
        WriteTransfers(PlacesOf(block.results, op.regions[i]->results), out, branch);
      }
      steps.push_back(Add(std::move(call)));
      return WriteDrops(instruction.dead, steps);
    }
    for (const Place& place : out) Receive(place, call);
    std::erase_if(call.action.out,
                  [&](const Staged& result) { return std::ranges::count(instruction.dead, result.slot.index) > 0; });
    const auto is_scalar = [](const Place& place) { return place.slot.scalar; };
    const bool in_registers = (std::ranges::all_of(in, is_scalar) && std::ranges::all_of(out, is_scalar)) ||
                              (holds_tensors_ && kernels::RunsInRegisters(op));
    if (!in_registers && !UseWindow(instruction, scope, call)) {
      call.step.kind = Step::Kind::kAction;
      --routine_.native;
    }
    steps.push_back(Add(std::move(call)));
  }

  static bool IsRead(const Op& op) { return op.kind == kArrayRead || op.kind == kGather; }

  // Whether the op reads or writes as much of its first operand, which is in no register, as fits in one.
  bool TouchesOneElement(const Op& op) const {
    if (op.operands.empty() || InRegister(op.operands[0])) return false;
    const auto picks = [&](size_t first) {
      return op.axis() == 0 && op.operands.size() - first <= kernels::Window::kMaxRank &&
             std::all_of(op.operands.begin() + first, op.operands.end(),
                         [](const ir::Value* index) { return index->type.is_scalar(); });
    };
    switch (op.kind) {
      case kArrayRead:
        return InRegister(op.result());
      case kArrayAppend:
      case kTapeAppend:
        return InRegister(op.operands[1]);
      case kGather:
        return InRegister(op.result()) && picks(1);
      case kScatter:
      case kScatterAdd:
        return InRegister(op.operands[1]) && picks(2);
      default:
        return false;
    }
  }

  bool UseWindow(const Instruction& instruction, Scope& scope, Call& call) {
    const Op& op = *instruction.op;
    const bool looks = IsRead(op) && TouchesOneElement(op) && op.operands[0]->region->Encloses(scope.loop.parent);
    if (!looks && !scope.updates.contains(&op)) return false;
    using enum Step::Kind;
    auto& [step, action] = call;
    step.kind = looks ? kLoad : op.kind == kScatter ? kStore : op.kind == kScatterAdd ? kAddTo : kAppend;
    action.kind = looks ? Action::Kind::kRunAndLook : Action::Kind::kRunAndKeep;
    step.window = action.window = routine_.windows++;
    scope.before.push_back({.kind = kEmptyWindow, .window = step.window});
    if (step.kind == kAppend)
      scope.after.push_back(Add({.action = {Action::Kind::kSettle, &instruction, step.window}}));
    return true;
  }

  const Instruction& loop_;
  const bool holds_tensors_;
  Routine routine_;
  // Reads the tensors that are set outside the loop.
  Call start_;
  absl::flat_hash_map<const ir::Value*, int> indices_;
  // By slot.
  absl::flat_hash_map<int, bool> is_held_;
  int depth_ = 0;
  // Whether a branch or a loop gives a static shape to a value that has none, which inference should rule out.
  bool gains_a_shape_ = false;
};

}  // namespace

Routine WriteRoutine(const Instruction& loop, bool holds_tensors) { return Writer(loop, holds_tensors).Write(); }

}  // namespace eddy::runtime
