#include "core/runtime/instruction.h"

#include "core/ir/shape_rules.h"

namespace eddy::runtime {

absl::Status Frame::ResultShape(const Instruction& instruction, ir::Shape& shape) {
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

const MemoryTally& Frame::InputTally() {
  if (input_tally_.has_value()) return *input_tally_;
  MemoryTally& tally = input_tally_.emplace();
  for (const Value& input : inputs_) tally.Add(input);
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
