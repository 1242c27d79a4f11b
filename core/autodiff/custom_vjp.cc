#include "core/autodiff/custom_vjp.h"

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/autodiff/activity.h"
#include "core/autodiff/gradients.h"
#include "core/ir/copier.h"
#include "core/ir/verifier.h"
#include "core/passes/simplify.h"

namespace eddy::autodiff {
namespace {

using ir::Concatenated;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

// The captures that a gradient of the first `outputs` results would pass on to.
Values DifferentiableCaptures(const ir::Program& forward, size_t outputs, const Values& captures) {
  const Values inputs = Concatenated({absl::MakeConstSpan(forward.body().arguments).last(captures.size())});
  const Activity active(forward, inputs, Concatenated({absl::MakeConstSpan(forward.body().results).first(outputs)}));
  Values found;
  for (size_t i = 0; i < captures.size(); ++i) {
    if (active(inputs[i])) found.push_back(captures[i]);
  }
  return found;
}

// The primals that the rule gives a gradient for. Constant zeros, or a new array, stand for an absent one.
std::vector<size_t> Reached(const ir::Program& rule) {
  std::vector<size_t> reached;
  for (size_t i = 0; i < rule.body().results.size(); ++i) {
    const Value* term = rule.body().results[i];
    if (!passes::IsZeros(term) && (term->op == nullptr || term->op->kind != kArrayNew)) reached.push_back(i);
  }
  return reached;
}

}  // namespace

Values WriteCustomGradient(ir::Builder& b, const ir::Op& op, const ir::Program& forward, const ir::Program& rule,
                           const Values& captures) {
  ir::Program& program = b.program();
  const std::vector<size_t> reached = Reached(rule);
  Values inputs;
  std::vector<Values> extents;
  for (size_t i : reached) extents.push_back(Extent(b, inputs.emplace_back(op.operands[i])));
  Values results = ir::Inline(b, forward, Concatenated({op.operands, captures}));

  ir::Op& marker = *b.ops().emplace_back(program.NewOp(kCustomGradient, b.region(), b.location()));
  ir::Region& region = *program.AddRegion(marker);
  // A residual that is an output is the op's result, so that the next order uses the rule too.
  absl::flat_hash_map<const Value*, Value*> as_result;
  const size_t count = op.results.size();
  for (size_t i = 0; i < count; ++i) {
    if (!ir::IsFloat(results[i]->type.dtype)) continue;
    Value* argument = program.AddArgument(region, results[i]->type);
    if (forward.body().results[i]->op != nullptr) as_result.try_emplace(results[i], argument);
    marker.operands.push_back(results[i]);
    results[i] = program.AddResult(marker, results[i]->type);
  }
  marker.Set(ir::Attr::kCounts, ir::Ints{std::ssize(marker.results), std::ssize(inputs)});
  marker.operands = Concatenated({marker.operands, inputs, DifferentiableCaptures(forward, count, captures)});

  ir::Builder in = b.In(region);
  Values given;
  for (size_t i = count; i < results.size(); ++i)
    given.push_back(as_result.contains(results[i]) ? as_result.at(results[i]) : results[i]);
  for (size_t i = 0; i < marker.results.size(); ++i) {
    Value* cotangent = program.AddArgument(region, ir::GradientType(marker.results[i]->type));
    given.push_back(cotangent->type.is_array() ? in.Apply(kArrayFill, {cotangent, region.arguments[i]}) : cotangent);
  }
  const Values terms = ir::Inline(in, rule, Concatenated({given, captures}));
  for (size_t k = 0; k < reached.size(); ++k) {
    Value* term = terms[reached[k]];
    CheckExtent(in, term, extents[k],
                absl::StrCat("the rule's gradient ", reached[k], " does not have the shape of its primal"));
    region.results.push_back(
        in.Apply(kAccumulate, {program.AddArgument(region, ir::GradientType(inputs[k]->type)), term}));
  }
  return results;
}

}  // namespace eddy::autodiff
