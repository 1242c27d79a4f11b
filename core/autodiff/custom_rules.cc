// The backward code of `custom_gradient` and `checkpoint`.
#include "core/autodiff/part.h"
#include "core/autodiff/reverse.h"
#include "core/ir/copier.h"
#include "core/ir/error.h"
#include "core/passes/dead_code.h"
#include "core/passes/strip.h"

namespace eddy::autodiff {
namespace {

using ir::Builder;
using ir::Op;
using ir::OpKind;
using ir::Value;
using ir::Values;

absl::Status ApplyRule(Op& op, const std::vector<Gradient>& cotangents, Builder& b, Reversal& reversal) {
  Gradients& gradients = reversal.gradients;
  const ir::CustomGradient parts(op);
  Values captures;
  const std::unique_ptr<ir::Program> rule = ir::Outline(*op.regions[0], captures);
  EDDY_RETURN_IF_ERROR(reversal.effort.Spend(*rule));
  const std::vector<bool> used = passes::RemoveDeadCode(*rule);

  Values dense, outputs, sums;
  for (size_t i = 0; i < op.results.size(); ++i) {
    dense.push_back(gradients.Dense(b, op.results[i], cotangents[i]));
    outputs.push_back(used[i] ? reversal.tape.Fetch(op.results[i]) : dense[i]);
  }
  // An input that comes twice must not have its gradient so far counted twice.
  for (Value* input : parts.inputs) sums.push_back(gradients.Dense(b, input, gradients.Take(input)));
  std::vector<Values> extents;
  for (Value* sum : sums) extents.push_back(Extent(b, sum));
  sums = ir::Inline(b, *rule, ir::Concatenated({outputs, dense, sums, reversal.tape.FetchAll(captures)}));
  for (size_t i = 0; i < sums.size(); ++i) {
    if (sums[i]->type.is_tensor()) CheckExtent(b, sums[i], extents[i], "the rule changes the shape of a gradient");
    gradients.Accumulate(b, parts.inputs[i], {sums[i]});
  }
  return absl::OkStatus();
}

// Where both halves end up in one program, this keeps a region's two runs from being merged as common subexpressions.
// Sizes must stay known, and a table must still be seen to be only gathered from, for its gradient to be sparse.
Values KeptApart(Builder& b, const ir::Program& region, Values inputs) {
  std::vector<bool> is_table(region.value_count());
  ir::ForEachOp(region.body(), [&](const Op& op) {
    if (op.kind == OpKind::kGather) is_table[op.operands[0]->id] = true;
  });
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value* input = region.body().arguments[i];
    if (input->as_size == ir::kUnknown && !is_table[input->id])
      inputs[i] = b.Apply(OpKind::kKeepIf, {inputs[i], b.Bool(true)});
  }
  return inputs;
}

}  // namespace

absl::Status ReverseCustomGradient(Op& op, Builder& b, Reversal& reversal) {
  Gradients& gradients = reversal.gradients;
  for (const Value* captured : ir::CustomGradient(op).captures) {
    if (!gradients.IsActive(captured)) continue;
    return Error(Reason::kInvalidProgram, "a gradient is needed through a value, ", ToString(captured->type),
                 ", that the function captures, and the rule gives none for it; make it an argument, or pass it "
                 "through stop_gradient");
  }
  std::vector<Gradient> cotangents;
  Value* any = b.Bool(false);
  for (Value* result : op.results) {
    any = b.Apply(OpKind::kBitwiseOr, {any, Gradients::Flag(b, cotangents.emplace_back(gradients.Take(result)))});
  }
  Op& guard = *b.Branch(OpKind::kIf, any, 2);
  Builder inside = b.In(*guard.regions[0]);
  gradients.OpenScope();
  EDDY_RETURN_IF_ERROR(ApplyRule(op, cotangents, inside, reversal));
  gradients.Merge(b, guard, {gradients.CloseScope(), {}});
  return absl::OkStatus();
}

absl::Status ReverseCheckpoint(Op& op, Builder& b, Reversal& reversal) {
  Values captures;
  const std::unique_ptr<ir::Program> region = ir::Outline(*op.regions[0], captures);
  passes::StripEffects(region->body());
  Part part(reversal.gradients, b);
  for (int i = 0; i < std::ssize(op.results); ++i) {
    if (!reversal.gradients.Get(op.results[i]).absent()) part.AddOutput(i, op.results[i]);
  }
  part.AddCaptures(0, captures);
  Task task = part.task();
  if (reversal.allowance.has_value() && ir::Contains(region->body(), OpKind::kWhile)) {
    task.keeping = Task::Keeping::kWithinAllowance;
    task.allowance = {.bytes = reversal.allowance->inner_bytes()};
  }
  EDDY_ASSIGN_OR_RETURN(const Split split, DeriveHalves(*region, task, reversal.effort));
  part.Finish(RunBothHalves(b, split, KeptApart(b, *region, reversal.tape.FetchAll(captures)), part.Start()));
  return absl::OkStatus();
}

}  // namespace eddy::autodiff
