#include "core/runtime/instruction.h"

#include "core/ir/shape_rules.h"

namespace eddy::runtime {

absl::Status Frame::ResultShape(const Instruction& instruction, ir::Shape& shape) {
  if (instruction.memo < 0) return InferResultShape(instruction, shape);
  const auto each_size = [&](auto visit) {
    for (int i = 0; i < instruction.first_size; ++i) {
      const Slot slot = instruction.in[i];
      if (slot.scalar) continue;
      const auto* tensor = std::get_if<Tensor>(&values_[slot.index]);
      for (ir::Dim dim : tensor != nullptr ? tensor->shape : array(slot).type().shape) visit(dim);
    }
    for (size_t i = instruction.first_size; i < instruction.in.size(); ++i) visit(Int(instruction.in[i]));
  };
  ShapeMemo& memo = memos_[instruction.memo];
  // Ranks are fixed, so the sizes are equally many each time.
  if (const int64_t* remembered = memo.sizes.data(); !memo.sizes.empty()) {
    int64_t differences = 0;
    each_size([&](int64_t size) { differences |= size ^ *remembered++; });
    if (differences == 0) {
      shape = memo.result;
      return absl::OkStatus();
    }
  }
  EDDY_RETURN_IF_ERROR(InferResultShape(instruction, shape));
  memo.sizes.clear();
  each_size([&](int64_t size) { memo.sizes.push_back(size); });
  memo.result = shape;
  return absl::OkStatus();
}

absl::Status Frame::InferResultShape(const Instruction& instruction, ir::Shape& shape) {
  const ir::Shape no_axes;
  absl::InlinedVector<const ir::Shape*, 16> shapes;
  ir::Ints sizes;
  for (int i = 0; i < std::ssize(instruction.in); ++i) {
    const Slot slot = instruction.in[i];
    const auto* tensor = slot.scalar ? nullptr : std::get_if<Tensor>(&values_[slot.index]);
    shapes.push_back(slot.scalar ? &no_axes : tensor != nullptr ? &tensor->shape : &array(slot).type().shape);
    if (i < instruction.first_size) continue;
    sizes.push_back(Int(slot));
    EDDY_RETURN_IF_ERROR(ir::CheckSizeOperand(*instruction.op, instruction.op->operands[i], sizes.back()));
  }
  return ir::InferShape(*instruction.op, shapes, sizes, shape);
}

absl::Status Frame::Convey(Slot from, Slot to) { return Deliver(to, Take(from)); }

const MemoryTally& Frame::InputTally() {
  if (input_tally_.has_value()) return *input_tally_;
  MemoryTally& tally = input_tally_.emplace();
  for (const Value& input : inputs_.value()) tally.Add(input);
  return tally;
}

absl::Status Frame::Run(const Block& block) {
  Drop(block.dead_on_entry);
  for (const Instruction& instruction : block.code) EDDY_RETURN_IF_ERROR(Run(instruction));
  return absl::OkStatus();
}

absl::Status Frame::RunProfiled(const Instruction& instruction) {
  const Profile::Start start = profile_->Begin(context_.allocated());
  absl::Status status = instruction.run(*this, instruction);
  status.Update(stream().Synchronize());
  profile_->End(start, *instruction.op, context_.allocated());
  return status;
}

}  // namespace eddy::runtime
