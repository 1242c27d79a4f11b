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
  for (int index : block.dead_on_entry) values_[index].emplace<std::monostate>();
  for (const Instruction& instruction : block.code) {
    absl::Status status = control_.Poll();
    if (ABSL_PREDICT_TRUE(status.ok())) status = instruction.run(*this, instruction);
    if (ABSL_PREDICT_FALSE(!status.ok())) return ir::AtOp(status, *instruction.op);
    for (int index : instruction.dead) values_[index].emplace<std::monostate>();
  }
  return absl::OkStatus();
}

}  // namespace eddy::runtime
