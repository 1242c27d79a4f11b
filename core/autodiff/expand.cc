#include "core/autodiff/expand.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/autodiff/custom_vjp.h"
#include "core/autodiff/gradients.h"
#include "core/autodiff/split.h"
#include "core/ir/builder.h"
#include "core/ir/copier.h"
#include "core/ir/error.h"
#include "core/ir/verifier.h"
#include "core/passes/lower.h"
#include "core/passes/optimize.h"
#include "core/passes/substitution.h"

namespace eddy::autodiff {
namespace {

using ir::Builder;
using ir::Concatenated;
using ir::Op;
using ir::Program;
using ir::Region;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

// How many gradients that may have loops lie in the region, but not within each other.
int CountLoopingGradients(const Region& region) {
  int count = 0;
  for (const Op* op : region.ops) {
    if (op->kind == kVjp) {
      count += ir::Contains(*op->regions[0], kWhile) || ir::Contains(*op->regions[0], kPullback) ? 1 : 0;
    } else {
      for (const Region* inner : op->regions) count += CountLoopingGradients(*inner);
    }
  }
  return count;
}

// The allowance of a program or a `vjp`, and how many gradients within that divide its inner part.
struct Level {
  Level(std::optional<Allowance> given, const Region& region)
      : allowance(given), sharers(given.has_value() ? std::max(CountLoopingGradients(region), 1) : 1) {}

  std::optional<Allowance> ForInner() const {
    if (!allowance.has_value()) return std::nullopt;
    return Allowance{.bytes = allowance->inner_bytes() / sharers};
  }

  std::optional<Allowance> allowance;
  int sharers;
};

class Expander {
 public:
  Expander(Program& program, Effort& effort, absl::FunctionRef<bool(const Op&)> keeps)
      : program_(program), effort_(effort), keeps_(keeps) {
    ir::ForEachOp(program.body(), [&](const Op& op) {
      if (op.kind == kPullback) pulled_.insert(op.operands.begin(), op.operands.begin() + op.operands.size() / 2);
    });
  }

  absl::Status Run(std::optional<Allowance>& allowance) {
    Level level(allowance, program_.body());
    EDDY_RETURN_IF_ERROR(ExpandRegion(program_.body(), level));
    allowance = level.allowance;
    return changed_ ? ir::Reinfer(program_) : absl::OkStatus();
  }

 private:
  struct Expanded {
    std::unique_ptr<Program> backward;
    Values saved;
    // The results of the `vjp` that some pullback gives a cotangent.
    Values seeded;
  };

  absl::Status ExpandRegion(Region& region, Level& level) {
    for (Op* op : std::exchange(region.ops, {})) EDDY_RETURN_IF_ERROR(ir::AtOp(ExpandOp(*op, level), *op));
    substitution_.Apply(region.results);
    return absl::OkStatus();
  }

  absl::Status ExpandOp(Op& op, Level& level) {
    // A pullback finds its `vjp` through the operands that it was written with.
    if (op.kind != kPullback) substitution_.Apply(op.operands);
    if (op.kind != kVjp) {
      for (Region* inner : op.regions) EDDY_RETURN_IF_ERROR(ExpandRegion(*inner, level));
    }
    if (op.kind != kVjp && op.kind != kPullback && op.kind != kCustomVjp) {
      op.parent->ops.push_back(&op);
      return absl::OkStatus();
    }
    changed_ = true;
    absl::Status status;
    Builder b = Builder(program_, *op.parent, op.parent->ops, {}, status).For(op);
    EDDY_ASSIGN_OR_RETURN(const Values results, op.kind == kVjp        ? ExpandVjp(b, op, level)
                                                : op.kind == kPullback ? ExpandPullback(b, op)
                                                                       : ExpandCustomVjp(b, op));
    for (size_t i = 0; i < op.results.size(); ++i) substitution_.Replace(op.results[i], results[i]);
    return status;
  }

  absl::StatusOr<Values> ExpandVjp(Builder& b, const Op& vjp, Level& outer) {
    Level level(outer.ForInner(), *vjp.regions[0]);
    EDDY_RETURN_IF_ERROR(ExpandRegion(*vjp.regions[0], level));
    Values captures;
    const std::unique_ptr<Program> function = ir::Outline(*vjp.regions[0], captures);
    EDDY_RETURN_IF_ERROR(ir::Reinfer(*function));
    EDDY_RETURN_IF_ERROR(passes::Lower(*function, keeps_));
    EDDY_RETURN_IF_ERROR(passes::Optimize(*function, passes::Hoisting::kViews));

    Expanded& expanded = expanded_[&vjp];
    Task task{.wrt = std::vector<int>(vjp.operands.size())};
    std::iota(task.wrt.begin(), task.wrt.end(), 0);
    for (int i = 0; i < std::ssize(vjp.results); ++i) {
      if (!pulled_.contains(vjp.results[i])) continue;
      task.seeded.push_back(i);
      expanded.seeded.push_back(vjp.results[i]);
    }
    if (outer.allowance.has_value() && ir::Contains(function->body(), kWhile)) {
      outer.allowance->shared = true;
      task.keeping = Task::Keeping::kWithinAllowance;
      task.allowance = level.allowance;
    }
    EDDY_ASSIGN_OR_RETURN(Split split, DeriveHalves(*function, task, effort_));
    const Values inputs = Concatenated({vjp.operands, captures});
    const Values outputs = ir::Inline(b, *split.forward, inputs);
    expanded.saved = split.SavedFrom(inputs, outputs);
    expanded.backward = std::move(split.backward);
    return outputs;
  }

  absl::StatusOr<Values> ExpandPullback(Builder& b, const Op& pullback) {
    const Expanded& expanded = expanded_.at(pullback.operands[0]->op);
    absl::flat_hash_map<const Value*, Value*> cotangents;
    const size_t count = pullback.operands.size() / 2;
    for (size_t i = 0; i < count; ++i)
      cotangents[pullback.operands[i]] = substitution_.Resolve(pullback.operands[count + i]);

    Values inputs = expanded.saved;
    std::vector<bool> supplied;
    for (Value* result : expanded.seeded) {
      Value* output = substitution_.Resolve(result);
      supplied.push_back(cotangents.contains(result));
      if (supplied.back()) {
        Value* cotangent = inputs.emplace_back(cotangents.at(result));
        CheckExtent(b, cotangent, Extent(b, output), "a cotangent does not have the shape of its output");
      } else {
        inputs.push_back(output->type.is_array() ? EmptyGradientArray(b, output->type)
                                                 : b.Zeros(output->type.dtype, b.Sizes(output)));
      }
    }
    EDDY_ASSIGN_OR_RETURN(const std::unique_ptr<Program> backward, SpecializeBackward(*expanded.backward, supplied));
    EDDY_RETURN_IF_ERROR(effort_.Spend(*backward));
    return ir::Inline(b, *backward, inputs);
  }

  absl::StatusOr<Values> ExpandCustomVjp(Builder& b, const Op& op) {
    Values captures;
    const std::unique_ptr<Program> forward = ir::Outline(*op.regions[0], captures),
                                   rule = ir::Outline(*op.regions[1], captures);
    EDDY_RETURN_IF_ERROR(effort_.Spend(*forward));
    EDDY_RETURN_IF_ERROR(effort_.Spend(*rule));
    return WriteCustomGradient(b, op, *forward, *rule, captures);
  }

  Program& program_;
  Effort& effort_;
  const absl::FunctionRef<bool(const Op&)> keeps_;
  bool changed_ = false;
  passes::Substitution substitution_;
  absl::flat_hash_set<const Value*> pulled_;
  absl::flat_hash_map<const Op*, Expanded> expanded_;
};

}  // namespace

absl::Status ExpandGradients(Program& program, std::optional<Allowance>& allowance, Effort& effort,
                             absl::FunctionRef<bool(const Op&)> keeps) {
  return Expander(program, effort, keeps).Run(allowance);
}

}  // namespace eddy::autodiff
