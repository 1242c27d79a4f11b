#include "core/passes/dead_code.h"

#include "core/ir/paced_containers.h"

namespace eddy::passes {
namespace {

using ir::Op;
using ir::Region;
using ir::Value;

class Liveness {
 public:
  explicit Liveness(const ir::Program& program)
      : live_(program.value_count()), position_(ir::PacedVector<int>(program.value_count())), ops_(program.op_count()) {
    ir::ForEachOp(program.body(), [&](const Op& op) {
      Number(op.results);
      for (const Region* region : op.regions) Number(region->arguments);
      if (op.info().Has(ir::kEffect)) Need(op);
    });
    for (const Value* result : program.body().results) Need(result);
    while (!pending_.empty()) {
      ir::Pace();
      const Value* value = pending_.back();
      pending_.pop_back();
      FollowDefinition(*value);
    }
  }

  bool IsLive(const Value* value) const { return live_[value->id]; }
  bool IsLive(const Op* op) const { return ops_[op->id]; }

 private:
  void Number(const ir::Values& values) {
    for (int i = 0; i < std::ssize(values); ++i, ir::Pace()) position_[values[i]->id] = i;
  }

  void Need(const Value* value) {
    if (live_[value->id]) return;
    live_[value->id] = true;
    pending_.push_back(value);
  }

  void Need(const Op& first) {
    for (const Op* op = &first; op != nullptr && !ops_[op->id]; op = op->parent->parent) {
      ops_[op->id] = true;
      for (const Value* value : op->kind == ir::OpKind::kWhile ? Condition(*op).results : op->operands) Need(value);
      // A rule is kept or dropped whole.
      if (op->kind != ir::OpKind::kCustomGradient) continue;
      for (const Value* value : op->regions[0]->results) Need(value);
    }
  }

  void FollowDefinition(const Value& value) {
    const Op* op = value.op != nullptr ? value.op : value.region->parent;
    if (op == nullptr) return;
    Need(*op);
    if (op->kind == ir::OpKind::kCustomGradient) return;
    const int index = position_[value.id];
    if (op->kind != ir::OpKind::kWhile) {
      for (const Region* branch : op->regions) Need(branch->results[index]);
      return;
    }
    // The loop's result stands for the carried value in all its places.
    Need(op->results[index]);
    Need(op->operands[index]);
    Need(Body(*op).results[index]);
  }

  std::vector<bool> live_;
  std::vector<int> position_;
  std::vector<bool> ops_;
  std::vector<const Value*> pending_;
};

void Sweep(Region& region, const Liveness& liveness) {
  std::erase_if(region.ops, [&](const Op* op) {
    ir::Pace();
    return !liveness.IsLive(op);
  });
  for (Op* op : region.ops) {
    ir::Pace();
    for (Region* inner : op->regions) Sweep(*inner, liveness);
    if (op->regions.empty() || op->kind == ir::OpKind::kCustomGradient) continue;
    const ir::Values results = op->results;
    const auto keep_live = [&](ir::Values& values) {
      size_t kept = 0;
      for (size_t i = 0; i < results.size(); ++i, ir::Pace()) {
        if (liveness.IsLive(results[i])) values[kept++] = values[i];
      }
      values.resize(kept);
    };
    keep_live(op->results);
    if (op->kind == ir::OpKind::kWhile) {
      for (ir::Values* values : {&op->operands, &Condition(*op).arguments, &Body(*op).arguments, &Body(*op).results}) {
        keep_live(*values);
      }
    } else {
      for (Region* branch : op->regions) keep_live(branch->results);
    }
  }
}

}  // namespace

std::vector<bool> RemoveDeadCode(ir::Program& program) {
  const Liveness liveness(program);
  Sweep(program.body(), liveness);
  std::vector<bool> used;
  for (const Value* input : program.body().arguments) used.push_back(liveness.IsLive(input));
  return used;
}

}  // namespace eddy::passes
