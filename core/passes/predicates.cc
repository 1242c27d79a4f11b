#include "core/passes/predicates.h"

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "core/ir/paced_containers.h"

namespace eddy::passes {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;

// The set of values that a predicate may take. It starts empty and only grows.
using Outcomes = uint8_t;
constexpr Outcomes kFalse = 1, kTrue = 2, kEither = kFalse | kTrue;

bool IsPredicate(const Value* value) { return value->type.is_scalar() && value->type.dtype == ir::DType::kBool; }

class Analysis {
 public:
  explicit Analysis(const ir::Program& program) : outcomes_(program.value_count()) {
    for (const Value* input : program.body().arguments) Grow(input, kEither);
    ir::ForEachOp(program.body(), [&](const Op& op) {
      for (size_t i = 0; i < op.results.size(); ++i) {
        if (IsPredicate(op.results[i])) Connect(op, i);
      }
      if (op.kind != OpKind::kCustomGradient) return;
      for (const Value* argument : op.regions[0]->arguments) Grow(argument, kEither);
    });
    while (!pending_.empty()) {
      ir::Pace();
      const Value* source = pending_.back();
      pending_.pop_back();
      if (!flows_.contains(source)) continue;
      for (const Flow& flow : FlowsFrom(source)) Grow(flow.target, Evaluate(flow, source));
    }
  }

  std::vector<std::optional<bool>> Constants() const {
    std::vector<std::optional<bool>> constants(outcomes_.size());
    for (size_t id = 0; id < constants.size(); ++id) {
      if (id % ir::kBytesPerStep == 0) ir::Pace();
      if (outcomes_[id] == kTrue || outcomes_[id] == kFalse) constants[id] = outcomes_[id] == kTrue;
    }
    return constants;
  }

 private:
  // `target` takes the source's outcomes, or with an `op`, those of that op's result `index`.
  struct Flow {
    const Value* target;
    const Op* op = nullptr;
    size_t index = 0;
  };

  std::vector<Flow>& FlowsFrom(const Value* source) {
    ir::Pace();
    return flows_.For(source)[source];
  }

  Outcomes Of(const Value* value) const { return outcomes_[value->id]; }

  void Grow(const Value* value, Outcomes more) {
    ir::Pace();
    if ((Of(value) | more) == Of(value)) return;
    outcomes_[value->id] |= more;
    pending_.push_back(value);
  }

  void Connect(const Op& op, size_t index) {
    const Value* result = op.results[index];
    switch (op.kind) {
      case OpKind::kConstant:
        return Grow(result, op.literal().IntAt(0) != 0 ? kTrue : kFalse);
      case OpKind::kWhile:
        for (const Value* source : {op.operands[index], Body(op).results[index]}) FlowsFrom(source).push_back({result});
        for (const ir::Region* region : op.regions) FlowsFrom(result).push_back({region->arguments[index]});
        return;
      case OpKind::kSwitch:
        for (const ir::Region* branch : op.regions) FlowsFrom(branch->results[index]).push_back({result});
        return;
      case OpKind::kIf:
      case OpKind::kBitwiseAnd:
      case OpKind::kBitwiseOr:
      case OpKind::kBitwiseInvert:
        for (const Value* operand : op.operands) FlowsFrom(operand).push_back({result, &op, index});
        for (const ir::Region* branch : op.regions) FlowsFrom(branch->results[index]).push_back({result, &op, index});
        return;
      default:
        return Grow(result, kEither);
    }
  }

  Outcomes Evaluate(const Flow& flow, const Value* source) const {
    if (flow.op == nullptr) return Of(source);
    const Op& op = *flow.op;
    const Outcomes a = Of(op.operands[0]), b = Of(op.operands.back());
    switch (op.kind) {
      case OpKind::kBitwiseAnd:
        return (a & b & kTrue) | ((a | b) & kFalse);
      case OpKind::kBitwiseOr:
        return ((a | b) & kTrue) | (a & b & kFalse);
      case OpKind::kBitwiseInvert:
        return ((a & kTrue) != 0 ? kFalse : 0) | ((a & kFalse) != 0 ? kTrue : 0);
      default:
        return ((a & kTrue) != 0 ? Of(op.regions[0]->results[flow.index]) : 0) |
               ((a & kFalse) != 0 ? Of(op.regions[1]->results[flow.index]) : 0);
    }
  }

  std::vector<Outcomes> outcomes_;
  // By source. Few values are predicates.
  ir::Sharded<absl::flat_hash_map<const Value*, std::vector<Flow>>> flows_;
  std::vector<const Value*> pending_;
};

}  // namespace

std::vector<std::optional<bool>> ConstantPredicates(const ir::Program& program) {
  return Analysis(program).Constants();
}

}  // namespace eddy::passes
