#include "core/autodiff/variance.h"

#include <algorithm>

namespace eddy::autodiff {

void Variance::Survey(const ir::Region& region, int loop_depth) {
  loop_depth_[&region] = loop_depth;
  for (const ir::Value* argument : region.arguments) Note(argument, loop_depth);
  for (const ir::Op* op : region.ops) {
    int variance = 0;
    for (const ir::Value* operand : op->operands) variance = std::max(variance, Of(operand));
    if (!op->regions.empty()) {
      for (const ir::Value* captured : ir::Captures(*op)) variance = std::max(variance, Of(captured));
    }
    for (const ir::Region* inner : op->regions) Survey(*inner, loop_depth + (op->kind == ir::OpKind::kWhile ? 1 : 0));
    for (const ir::Value* result : op->results) Note(result, variance);
  }
}

void Variance::Note(const ir::Value* value, int variance) {
  ir::Pace();
  // A size may stay the same while its tensor changes. A symbol is first met where it is defined.
  if (ir::IsStatic(value->as_size)) variance = 0;
  if (ir::IsSymbol(value->as_size)) variance = symbols_.try_emplace(value->as_size, variance).first->second;
  values_[value] = variance;
  for (ir::Dim dim : value->type.shape) {
    if (value->type.is_tensor() && ir::IsSymbol(dim)) symbols_.try_emplace(dim, variance);
  }
}

int Variance::Of(const ir::Value* value) const {
  const auto found = values_.find(value);
  if (found != values_.end()) return found->second;
  if (value->op == nullptr || !value->op->regions.empty()) return LoopDepth(*value->region);
  int variance = 0;
  for (const ir::Value* operand : value->op->operands) variance = std::max(variance, Of(operand));
  return variance;
}

}  // namespace eddy::autodiff
