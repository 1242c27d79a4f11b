#include "core/autodiff/variance.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"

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
  values_.For(value)[value] = variance;
  for (ir::Dim dim : value->type.shape) {
    if (value->type.is_tensor() && ir::IsSymbol(dim)) symbols_.try_emplace(dim, variance);
  }
}

int Variance::Of(const ir::Value* value) const {
  const auto& table = values_.For(value);
  if (const auto found = table.find(value); found != table.end()) return found->second;
  // What was made later can be a chain as long as the program.
  int variance = 0;
  absl::flat_hash_set<const ir::Value*> seen;
  for (std::vector<const ir::Value*> pending = {value}; !pending.empty(); ir::Pace()) {
    const ir::Value* next = pending.back();
    pending.pop_back();
    if (values_.contains(next)) {
      variance = std::max(variance, values_.For(next).at(next));
    } else if (next->op == nullptr || !next->op->regions.empty()) {
      variance = std::max(variance, LoopDepth(*next->region));
    } else if (seen.insert(next).second) {
      pending.insert(pending.end(), next->op->operands.begin(), next->op->operands.end());
    }
  }
  return variance;
}

}  // namespace eddy::autodiff
