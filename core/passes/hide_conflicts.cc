#include "core/passes/hide_conflicts.h"

#include <utility>

#include "core/ir/builder.h"
#include "core/ir/shape_rules.h"
#include "core/ir/verifier.h"

namespace eddy::passes {
namespace {

using ir::Op;
using ir::Value;

bool HasConflict(const Op& op) {
  if (!op.regions.empty()) return false;
  absl::InlinedVector<const ir::Shape*, 8> shapes;
  for (const Value* operand : op.operands) shapes.push_back(&operand->type.shape);
  ir::Ints sizes;
  for (const Value* operand : op.SizeOperands()) {
    const ir::Literal* constant = ir::ScalarConstant(operand);
    if (constant != nullptr && !ir::CheckSizeOperand(op, operand, constant->IntAt(0)).ok()) return true;
    sizes.push_back(constant != nullptr ? constant->IntAt(0) : operand->as_size);
  }
  ir::Shape result;
  return !ir::InferShape(op, shapes, sizes, result).ok();
}

void HideOperands(ir::Builder b, Op& op) {
  const auto hidden = [&](Value* size) { return b.Add(size, b.Int(0)); };
  const size_t first_size = op.operands.size() - op.SizeOperands().size();
  for (size_t i = 0; i < op.operands.size(); ++i) {
    Value*& operand = op.operands[i];
    if (i >= first_size) {
      const ir::Literal* constant = ir::ScalarConstant(operand);
      const bool is_open =
          constant != nullptr && constant->IntAt(0) < 0 && ir::CheckSizeOperand(op, operand, constant->IntAt(0)).ok();
      if (!is_open) operand = hidden(operand);
    } else if (operand->type.is_tensor() && operand->type.rank() > 0) {
      ir::Values sizes = b.Sizes(operand);
      for (Value*& size : sizes) size = hidden(size);
      operand = b.Reshape(operand, sizes);
    }
  }
}

// Returns whether it changed anything.
bool HideWithin(ir::Program& program, ir::Region& region, absl::Status& status) {
  bool changed = false;
  for (Op* op : std::exchange(region.ops, {})) {
    ir::Pace();
    if (HasConflict(*op)) {
      HideOperands(ir::Builder(program, region, region.ops, op->location, status), *op);
      changed = true;
    }
    for (ir::Region* inner : op->regions) changed |= HideWithin(program, *inner, status);
    region.ops.push_back(op);
  }
  return changed;
}

}  // namespace

absl::Status HideConflicts(ir::Program& program) {
  absl::Status status;
  const bool changed = HideWithin(program, program.body(), status);
  return changed && status.ok() ? ir::Reinfer(program) : status;
}

}  // namespace eddy::passes
