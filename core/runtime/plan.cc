#include "core/runtime/plan.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ir/paced_containers.h"
#include "core/runtime/native_loop.h"

namespace eddy::runtime {

// A block owns the values that it defines, and a branch also those whose last use is that branch's op. It drops each
// right after its last use, which is then free to move it. Scalars on the host are never dropped.
class Planner {
 public:
  Planner(Plan& plan, Context& context)
      : plan_(plan), context_(context), slots_(ir::PacedVector<Slot>(plan.program_->value_count())) {}

  absl::Status Run() {
    const ir::Region& body = plan_.program_->body();
    for (const ir::Value* input : body.arguments) plan_.inputs_.push_back(Assign(*input));
    EDDY_ASSIGN_OR_RETURN(plan_.body_, PlanBlock(body, body.arguments));
    return absl::OkStatus();
  }

 private:
  using ValueSet = absl::flat_hash_set<const ir::Value*>;

  // On a discrete device, whether compiled code could reach the value.
  static bool IsOnHost(const ir::Value* value) { return value->type.shape.empty() && !value->on_device; }

  Slot Assign(const ir::Value& value) { return slots_[value.id] = NewSlot(value); }

  Slot NewSlot(const ir::Value& value) {
    device_work_ += !IsOnHost(&value);
    Slot slot{.scalar = value.is_host_scalar(), .dtype = value.type.dtype};
    if (slot.scalar) {
      slot.index = static_cast<int>(plan_.scalars_.size());
      plan_.scalars_.emplace_back();
    } else if (std::vector<int>& free = free_[value.type.is_array()]; free.empty()) {
      slot.index = plan_.value_count_++;
    } else {
      slot.index = free.back();
      free.pop_back();
    }
    return slot;
  }

  // Uses that happen one after another: the last of each dying value may move it.
  Slots UsesInOrder(const ir::Values& values, ValueSet movable) const {
    Slots uses(values.size());
    for (size_t i = values.size(); i-- > 0;) {
      uses[i] = slots_[values[i]->id];
      uses[i].last = movable.erase(values[i]) > 0;
    }
    return uses;
  }

  // Uses that happen at once: a dying value may be moved only if it is used once.
  Slots UsesTogether(const ir::Values& values, ValueSet movable) const {
    ValueSet seen;
    for (const ir::Value* value : values) {
      if (!seen.insert(value).second) movable.erase(value);
    }
    return UsesInOrder(values, std::move(movable));
  }

  absl::StatusOr<Block> PlanBlock(const ir::Region& region, const ir::Values& given) {
    const ValueSet inherited(given.begin(), given.end());
    const auto owned = [&](const ir::Value* value) {
      return !value->is_host_scalar() &&
             (inherited.contains(value) || (value->region == &region && value->op != nullptr));
    };

    // Walking backwards, the first use of a value that is met is its last.
    ir::Sharded<ValueSet> used;
    const auto note_uses = [&](const ir::Values& values, ir::Values& dying) {
      for (ir::Value* value : values) {
        if (owned(value) && used.For(value).insert(value).second) dying.push_back(value);
      }
    };
    ir::Values yielded;
    note_uses(region.results, yielded);
    auto dying = ir::PacedVector<ir::Values>(region.ops.size()),
         captured = ir::PacedVector<ir::Values>(region.ops.size());
    for (size_t i = region.ops.size(); i-- > 0;) {
      ir::Pace();
      if (!region.ops[i]->regions.empty()) captured[i] = ir::Captures(*region.ops[i]);
      note_uses(captured[i], dying[i]);
      note_uses(region.ops[i]->operands, dying[i]);
    }

    Block block;
    for (const ir::Value* value : given) {
      if (owned(value) && !used.contains(value)) block.dead_on_entry.push_back(slots_[value->id].index);
    }
    block.code.reserve(region.ops.size());
    for (size_t i = 0; i < region.ops.size(); ++i) {
      const ir::Op& op = *region.ops[i];
      ir::Pace();
      EDDY_RETURN_IF_ERROR(ir::AtOp(PlanOp(op, dying[i], captured[i], block), op));
      for (ir::Value* result : op.results) {
        if (owned(result) && !used.contains(result)) dying[i].push_back(result);
      }
      for (const ir::Value* value : dying[i]) {
        block.code.back().dead.push_back(slots_[value->id].index);
        if (value->region == &region && value->op != nullptr)
          free_[value->type.is_array()].push_back(slots_[value->id].index);
      }
    }
    block.results = UsesInOrder(region.results, ValueSet(yielded.begin(), yielded.end()));
    return block;
  }

  absl::Status PlanOp(const ir::Op& op, const ir::Values& dying, const ir::Values& captured, Block& block) {
    Instruction instruction{.op = &op};
    for (const ir::Value* result : op.results) instruction.out.push_back(Assign(*result));
    ValueSet movable(dying.begin(), dying.end());
    if (op.kind == ir::OpKind::kConstant) {
      const ir::Literal& literal = op.literal();
      EDDY_ASSIGN_OR_RETURN(Tensor tensor,
                            TensorFromBytes(literal.dtype(), literal.shape(), literal.bytes(), context_.stream()));
      if (instruction.out[0].scalar) {
        plan_.scalars_[instruction.out[0].index] = tensor.immediate;
        return absl::OkStatus();
      }
      instruction.constant = std::make_unique<Tensor>(std::move(tensor));
    } else if (op.kind == ir::OpKind::kWhile) {
      for (const ir::Value* value : captured) movable.erase(value);
      instruction.in = UsesInOrder(op.operands, std::move(movable));
      EDDY_RETURN_IF_ERROR(PlanLoop(op, captured, instruction));
    } else {
      instruction.in = UsesTogether(op.operands, std::move(movable));
      for (const ir::Region* branch : op.regions) {
        if (op.kind == ir::OpKind::kFused) break;
        EDDY_ASSIGN_OR_RETURN(instruction.blocks.emplace_back(), PlanBlock(*branch, dying));
      }
    }
    EDDY_RETURN_IF_ERROR(Resolve(op, instruction));
    block.code.push_back(std::move(instruction));
    return absl::OkStatus();
  }

  // Both regions find the state in the same slots. The body owns it; the condition only borrows it.
  absl::Status PlanLoop(const ir::Op& loop, const ir::Values& captured, Instruction& instruction) {
    for (size_t i = 0; i < loop.operands.size(); ++i) {
      instruction.state.push_back(slots_[Condition(loop).arguments[i]->id] = Assign(*Body(loop).arguments[i]));
      const bool moves = instruction.state[i].scalar != instruction.out[i].scalar;
      instruction.next.push_back(moves ? NewSlot(*Body(loop).arguments[i]) : instruction.out[i]);
      instruction.state[i].last = instruction.next[i].last = true;
    }
    const int work_before = device_work_;
    const bool starts_on_host = std::ranges::all_of(ir::Concatenated({Body(loop).arguments, captured}), IsOnHost);
    instruction.is_outermost = loop_depth_++ == 0;
    EDDY_ASSIGN_OR_RETURN(instruction.blocks.emplace_back(), PlanBlock(Condition(loop), {}));
    EDDY_ASSIGN_OR_RETURN(instruction.blocks.emplace_back(), PlanBlock(Body(loop), Body(loop).arguments));
    --loop_depth_;
    if (!context_.is_discrete() || (starts_on_host && device_work_ == work_before))
      instruction.native = std::make_shared<NativeLoop>();
    return absl::OkStatus();
  }

  absl::Status Resolve(const ir::Op& op, Instruction& instruction) {
    instruction.first_size = static_cast<int>(op.operands.size() - op.SizeOperands().size());
    if (instruction.blocks.empty()) plan_.most_operands_ = std::max(plan_.most_operands_, instruction.first_size);
    const auto is_scalar = [](Slot slot) { return slot.scalar; };
    if (loop_depth_ > 0 && op.regions.empty() &&
        !(std::ranges::all_of(instruction.in, is_scalar) && std::ranges::all_of(instruction.out, is_scalar)))
      instruction.memo = plan_.memos_++;
    plan_.measures_ |= op.kind == ir::OpKind::kNBytes || op.kind == ir::OpKind::kTapeAppend;
    for (auto family : {ControlHandler, ArrayHandler, BudgetHandler, MovementHandler, ScalarHandler}) {
      instruction.run = family(op);
      if (instruction.run != nullptr) return absl::OkStatus();
    }
    instruction.run = KernelHandler(op);
    ++device_work_;
    if (op.kind == ir::OpKind::kAccumulate) {
      instruction.kernel_op = std::make_unique<ir::Op>(op);
      instruction.kernel_op->kind = ir::OpKind::kAdd;
    }
    EDDY_ASSIGN_OR_RETURN(instruction.kernel,
                          context_.device().Resolve(instruction.kernel_op ? *instruction.kernel_op : op));
    return absl::OkStatus();
  }

  Plan& plan_;
  Context& context_;
  std::vector<Slot> slots_;
  // Slots to use again, for tensors and for arrays. One that keeps to its kind is quicker to fill.
  std::vector<int> free_[2];
  int loop_depth_ = 0;
  // Counts the kernels, and the values that are not IsOnHost.
  int device_work_ = 0;
};

absl::StatusOr<std::unique_ptr<const Plan>> Plan::Make(std::unique_ptr<const ir::Program> program, Context& context) {
  auto plan = std::make_unique<Plan>();
  plan->program_ = std::move(program);
  EDDY_RETURN_IF_ERROR(Planner(*plan, context).Run());
  EDDY_RETURN_IF_ERROR(context.stream().Synchronize());
  return plan;
}

absl::StatusOr<std::vector<Value>> Plan::Run(std::vector<Value> inputs, Context& context, EmitSink emit) const {
  // Every run has a frame of its own, which is as large as the program is wide.
  const size_t frame_bytes = scalars_.size() * sizeof(Scalar) + value_count_ * sizeof(Value) +
                             most_operands_ * sizeof(Tensor) + memos_ * sizeof(ShapeMemo);
  EDDY_ASSIGN_OR_RETURN(const auto reservation,
                        kernels::Reservation::Make(context.account(), static_cast<int64_t>(frame_bytes)));
  const kernels::Confinement confinement;
  Frame frame(scalars_, value_count_, most_operands_, memos_, context, emit);
  if (measures_) frame.HoldInputs(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) EDDY_RETURN_IF_ERROR(frame.Deliver(inputs_[i], std::move(inputs[i])));
  const absl::Status status = frame.Run(body_);
  // An error that the device has yet to report is from an earlier op.
  EDDY_RETURN_IF_ERROR(context.stream().Synchronize());
  EDDY_RETURN_IF_ERROR(status);
  std::vector<Value> outputs;
  outputs.reserve(body_.results.size());
  for (Slot result : body_.results) outputs.push_back(frame.Take(result));
  return outputs;
}

}  // namespace eddy::runtime
