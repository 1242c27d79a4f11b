#include "core/passes/strip.h"

#include <utility>

#include "core/passes/substitution.h"

namespace eddy::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Region;

// Moves what stays of `ops` to the end of `target`.
void StripRules(const std::vector<Op*>& ops, Region& target, absl::FunctionRef<bool(const Op&)> chosen,
                Substitution& substitution) {
  for (Op* op : ops) {
    ir::Pace();
    const bool is_checkpoint = op->kind == OpKind::kCheckpoint;
    if ((is_checkpoint || op->kind == OpKind::kCustomGradient) && chosen(*op)) {
      if (is_checkpoint) StripRules(op->regions[0]->ops, target, chosen, substitution);
      const ir::Values& replacements = is_checkpoint ? op->regions[0]->results : op->operands;
      for (size_t i = 0; i < op->results.size(); ++i) substitution.Replace(op->results[i], replacements[i]);
      continue;
    }
    target.ops.push_back(op);
    op->parent = &target;
    for (ir::Value* result : op->results) result->region = &target;
    for (Region* inner : op->regions) StripRules(std::exchange(inner->ops, {}), *inner, chosen, substitution);
  }
}

}  // namespace

void StripGradientRules(ir::Program& program, absl::FunctionRef<bool(const Op&)> chosen) {
  Substitution substitution;
  StripRules(std::exchange(program.body().ops, {}), program.body(), chosen, substitution);
  substitution.ApplyWithin(program.body());
}

void StripEffects(Region& region) {
  std::erase_if(region.ops, [](const Op* op) { return op->info().Has(ir::kEffect); });
  for (const Op* op : region.ops) {
    if (op->kind == OpKind::kCustomGradient) continue;
    for (Region* inner : op->regions) StripEffects(*inner);
  }
}

}  // namespace eddy::passes
