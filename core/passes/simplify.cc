#include "core/passes/simplify.h"

#include <algorithm>
#include <array>

#include "core/ir/builder.h"
#include "core/ir/verifier.h"
#include "core/passes/dead_code.h"
#include "core/passes/predicates.h"
#include "core/passes/substitution.h"

namespace eddy::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Region;
using ir::Value;

class Simplifier {
 public:
  explicit Simplifier(ir::Program& program) : program_(program), constants_(ConstantPredicates(program)) {}

  absl::Status Run() {
    Region& body = program_.body();
    std::vector<Op*> ops;
    ir::Builder b(program_, body, ops, {}, status_);
    bools_ = {b.Bool(false), b.Bool(true)};
    Rewrite(body, body, ops);
    body.ops = std::move(ops);
    // A loop's arguments are found to be unchanged only after the ops that use them.
    substitution_.ApplyWithin(body);
    RemoveDeadCode(program_);
    return status_.ok() ? ir::Reinfer(program_) : status_;
  }

 private:
  // Moves the ops of `source` into `ops`, which belong to `target`.
  void Rewrite(Region& source, Region& target, std::vector<Op*>& ops) {
    FoldPredicates(source.arguments);
    for (Op* op : source.ops) {
      substitution_.Apply(op->operands);
      if (Region* taken = DecidedBranch(*op)) {
        Rewrite(*taken, target, ops);
        for (size_t i = 0; i < op->results.size(); ++i) substitution_.Replace(op->results[i], taken->results[i]);
        continue;
      }
      ops.push_back(op);
      op->parent = &target;
      for (Value* result : op->results) result->region = &target;
      for (Region* inner : op->regions) {
        std::vector<Op*> inner_ops;
        Rewrite(*inner, *inner, inner_ops);
        inner->ops = std::move(inner_ops);
      }
      ForwardResults(*op);
      FoldPredicates(op->results);
    }
    substitution_.Apply(source.results);
  }

  Region* DecidedBranch(const Op& op) const {
    if (op.info().rule != ir::TypeRule::kBranch) return nullptr;
    const Value* selector = op.operands[0];
    if (op.kind == OpKind::kIf)
      return selector == bools_[true] ? op.regions[0] : selector == bools_[false] ? op.regions[1] : nullptr;
    const ir::Literal* index = ir::ScalarConstant(selector);
    const bool in_range = index != nullptr && index->IntAt(0) >= 0 && index->IntAt(0) < std::ssize(op.regions);
    return in_range ? op.regions[index->IntAt(0)] : nullptr;
  }

  void FoldPredicates(const ir::Values& values) {
    for (const Value* value : values) {
      if (constants_[value->id].has_value()) substitution_.Replace(value, bools_[*constants_[value->id]]);
    }
  }

  // Replaces the results that are just some earlier value.
  void ForwardResults(const Op& op) {
    for (size_t i = 0; i < op.results.size(); ++i) {
      Value* same = Equivalent(op, i);
      if (same == nullptr) continue;
      substitution_.Replace(op.results[i], same);
      if (op.kind != OpKind::kWhile) continue;
      for (const Region* region : op.regions) substitution_.Replace(region->arguments[i], same);
    }
  }

  Value* Equivalent(const Op& op, size_t index) const {
    switch (op.kind) {
      case OpKind::kWhile:
        return Body(op).results[index] == Body(op).arguments[index] ? op.operands[index] : nullptr;
      case OpKind::kIf:
      case OpKind::kSwitch:
      case OpKind::kCheckpoint: {
        Value* first = op.regions[0]->results[index];
        const auto yields_first = [&](const Region* branch) {
          return branch->results[index] == first && first->region != branch;
        };
        if (std::ranges::all_of(op.regions, yields_first)) return first;
        const bool is_predicate =
            op.kind == OpKind::kIf && first == bools_[true] && op.regions[1]->results[index] == bools_[false];
        return is_predicate ? op.operands[0] : nullptr;
      }
      case OpKind::kBitwiseAnd:
      case OpKind::kBitwiseOr: {
        const Value* neutral = bools_[op.kind == OpKind::kBitwiseAnd];
        if (op.operands[0] == neutral || op.operands[0] == op.operands[1]) return op.operands[1];
        return op.operands[1] == neutral ? op.operands[0] : nullptr;
      }
      case OpKind::kAccumulate:
        return IsZeros(op.operands[0]) ? op.operands[1] : IsZeros(op.operands[1]) ? op.operands[0] : nullptr;
      default:
        return nullptr;
    }
  }

  ir::Program& program_;
  const std::vector<std::optional<bool>> constants_;
  std::array<Value*, 2> bools_ = {};
  Substitution substitution_;
  absl::Status status_;
};

}  // namespace

bool IsZeros(const Value* value) {
  if (value->op != nullptr && value->op->kind == OpKind::kBroadcast) value = value->op->operands[0];
  const ir::Literal* constant = ir::ScalarConstant(value);
  return constant != nullptr && constant->FloatAt(0) == 0;
}

absl::Status Simplify(ir::Program& program) { return Simplifier(program).Run(); }

}  // namespace eddy::passes
