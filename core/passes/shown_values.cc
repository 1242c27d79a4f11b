#include "core/passes/shown_values.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"

namespace eddy::passes {
namespace {

using ir::Op;
using ir::Value;
using enum ir::OpKind;

// More than any composite has. Only a long chain of one composite, all on one line, gets here.
constexpr size_t kMostSteps = 128;

// Two ops of one kind on one line count as one, which no message could tell apart.
bool IsStepTowards(const Value* value, const Op& user) {
  if (value->op == nullptr || !value->op->regions.empty() || !user.regions.empty()) return false;
  const ir::Location &from = value->op->location, &to = user.location;
  if (!from.origin.has_value() || from.origin != to.origin || from.line != to.line || from.file != to.file)
    return false;
  return from.is_gradient ? to.is_gradient : ir::Info(*from.origin).Has(ir::kComposite);
}

void Show(const ir::Region& region, std::vector<bool>& shown) {
  for (const Value* result : region.results) shown[result->id] = true;
  const auto is_shown_float = [&](const Value* value) { return shown[value->id] && ir::IsFloat(value->type.dtype); };
  for (const Op* op : std::views::reverse(region.ops)) {
    ir::Pace();
    for (const ir::Region* inner : op->regions) Show(*inner, shown);
    // Only the elements that an update touches are probed, so it cannot answer for an earlier step.
    if (IsUpdate(*op)) shown[op->result()->id] = true;
    const bool passes_on = (IsUpdate(*op) || !Computes(*op)) && std::ranges::any_of(op->results, is_shown_float);
    for (const Value* operand : op->operands) {
      if (passes_on || !IsStepTowards(operand, *op)) shown[operand->id] = true;
    }
  }
}

}  // namespace

bool Computes(const Op& op) {
  if (op.results.empty() || op.result()->type.is_array() || !ir::IsFloat(op.result()->type.dtype)) return false;
  constexpr ir::OpKind kOthers[] = {
      kIota,           kSum,      kProd,        kCumulativeSum, kCumulativeProd, kSumTo,
      kMatMul,         kSliceAdd, kScatterAdd,  kConv,          kConvInputGrad,  kConvWeightGrad,
      kMaxPoolScatter, kAvgPool,  kAvgPoolGrad, kAccumulate,    kAttention,      kAttentionGrad};
  return op.info().rule == ir::TypeRule::kElementwise || std::ranges::find(kOthers, op.kind) != std::end(kOthers);
}

std::vector<bool> ShownValues(const ir::Program& program) {
  std::vector<bool> shown(program.value_count());
  Show(program.body(), shown);
  return shown;
}

ir::Values UsersOperands(const Op& op) {
  ir::Values operands;
  absl::flat_hash_set<const Value*> seen;
  std::vector<const Op*> steps = {&op};
  for (size_t done = 0; done < steps.size();) {
    ir::Pace();
    const Op& step = *steps[done++];
    for (Value* operand : step.operands) {
      if (operand->type.is_array() || !ir::IsFloat(operand->type.dtype) || !seen.insert(operand).second) continue;
      if (steps.size() < kMostSteps && IsStepTowards(operand, step)) {
        steps.push_back(operand->op);
      } else {
        operands.push_back(operand);
      }
    }
  }
  return operands;
}

}  // namespace eddy::passes
