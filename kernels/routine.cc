#include "kernels/routine.h"

#include <algorithm>
#include <cstdlib>

#include "core/ir/shape_rules.h"
#include "kernels/small_tensor.h"

namespace eddy::kernels {
namespace {

using ir::Value;
using enum ir::OpKind;

bool IsScalar(const Value* value) { return value->type.is_scalar(); }

bool PassesShapeRule(const ir::Op& op) {
  std::vector<const ir::Shape*> shapes;
  ir::Ints sizes;
  for (const Value* operand : op.operands) shapes.push_back(&operand->type.shape);
  for (const Value* operand : op.SizeOperands()) {
    const ir::Literal* size = ir::ScalarConstant(operand);
    if (size == nullptr || !ir::CheckSizeOperand(op, operand, sizes.emplace_back(size->IntAt(0))).ok()) return false;
  }
  ir::Shape shape;
  return ir::InferShape(op, shapes, sizes, shape).ok() && shape == op.result()->type.shape;
}

bool IsPlainProduct(const ir::Op& op) {
  const ir::Shape& shape = op.result()->type.shape;
  const auto has_its_batch = [&](const Value* factor) {
    const ir::Shape& own = factor->type.shape;
    return own.size() == shape.size() && std::equal(own.begin(), own.end() - 2, shape.begin());
  };
  return PassesShapeRule(op) && shape.size() >= 2 && has_its_batch(op.operands[0]) && has_its_batch(op.operands[1]) &&
         (op.kind == kMatMul || op.operands[2]->type.shape == shape);
}

// Whether some start puts a slice of this shape within the first operand. The shape rule leaves that to the run.
bool SliceCanFit(const ir::Op& op, const ir::Shape& part) {
  const ir::Ints &axes = op.List(ir::Attr::kAxes), &steps = op.List(ir::Attr::kSteps);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t length = op.operands[0]->type.shape[axes[i]];
    if ((part[axes[i]] - 1) * std::abs(std::clamp(steps[i], -length, length)) >= length) return false;
  }
  return true;
}

}  // namespace

bool FitsRegister(const ir::Type& type) { return type.is_tensor() && !ir::IsHalf(type.dtype) && IsSmall(type.shape); }

bool RunsInRegisters(const ir::Op& op) {
  const ir::Values values = ir::Concatenated({op.operands, op.results});
  const auto fits = [](const Value* v) { return FitsRegister(v->type) || (IsScalar(v) && !ir::IsHalf(v->type.dtype)); };
  if (op.results.empty() || !std::ranges::all_of(values, fits)) return false;
  if (op.kind == kFused)
    return std::ranges::all_of(op.regions[0]->ops, [](const ir::Op* inner) { return RunsInRegisters(*inner); });
  if (op.info().rule == ir::TypeRule::kElementwise || op.kind == kAccumulate || op.kind == kStopGradient) {
    return std::ranges::all_of(values,
                               [&](const Value* v) { return IsScalar(v) || v->type.shape == op.result()->type.shape; });
  }
  switch (op.kind) {
    case kMatMul:
    case kMatMulAdd:
      return IsPlainProduct(op);
    case kGather:
    case kScatter:
    case kScatterAdd:
      return std::all_of(op.operands.begin() + (op.kind == kGather ? 1 : 2), op.operands.end(), IsScalar) &&
             PassesShapeRule(op);
    case kSum:
    case kProd:
    case kMax:
    case kMin:
    case kSumTo:
    case kReshape:
    case kTranspose:
    case kBroadcast:
    case kConcat:
      return PassesShapeRule(op);
    case kSlice:
      return PassesShapeRule(op) && SliceCanFit(op, op.result()->type.shape);
    case kSliceUpdate:
    case kSliceAdd:
      return PassesShapeRule(op) && SliceCanFit(op, op.operands[1]->type.shape);
    default:
      return false;
  }
}

}  // namespace eddy::kernels
