// Marks the products in loops that a device can do for many trips at once.
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/passes/optimize.h"
#include "kernels/routine.h"

namespace eddy::passes {
namespace {

using ir::Op;
using ir::Region;
using ir::Value;
using enum ir::OpKind;

// A sum has a use for each branch that passes it on.
constexpr size_t kMostUses = 64;

void MarkIfRow(Op& op, const Op& loop) {
  const auto is_invariant = [&](const Value* value) { return value->region->Encloses(loop.parent); };
  if (op.kind != kMatMul || kernels::RunsInRegisters(op)) return;
  const ir::Type& type = op.operands[0]->type;
  if (type.rank() != 2 || !ir::IsFloat(type.dtype) || ir::IsHalf(type.dtype) || !is_invariant(op.operands[1])) return;
  const Op* row = op.operands[0]->op;
  if (row != nullptr && row->kind == kReshape && type.shape[0] == 1 && row->operands[0]->type.rank() == 1)
    row = row->operands[0]->op;
  if (row == nullptr || row->kind != kGather || row->operands.size() != 2 || !row->operands[1]->type.is_scalar() ||
      row->axis() > 1 || !is_invariant(row->operands[0]) || is_invariant(row->operands[1]))
    return;
  op.location.origin = op.location.origin.value_or(kMatMul);
  op.kind = kMatMulRow;
  op.operands.insert(op.operands.end(), row->operands.begin(), row->operands.end());
  op.attributes = row->attributes;
}

// Finds the values that a loop carries only to add products to them.
class Sums {
 public:
  explicit Sums(const Op& loop) {
    for (const Region* region : loop.regions) NoteUses(*region);
  }

  // Whether a part of the state is one, and if so collects the ops that add to it.
  bool IsSum(const Op& loop, size_t part, std::vector<Op*>& adders) const {
    return !uses_.contains(Condition(loop).arguments[part]) &&
           Follow(Body(loop).arguments[part], Body(loop), adders) == part;
  }

 private:
  struct Use {
    const Region* region;
    // Null where the region yields the value.
    Op* op;
    size_t index;
  };

  void NoteUses(const Region& region) {
    for (Op* op : region.ops) {
      ir::Pace();
      for (size_t i = 0; i < op->operands.size() && op->kind != kSize; ++i)
        uses_[op->operands[i]].push_back({&region, op, i});
      for (const Region* inner : op->regions) NoteUses(*inner);
    }
    for (size_t i = 0; i < region.results.size(); ++i) uses_[region.results[i]].push_back({&region, nullptr, i});
  }

  // The one use of a value in a region. For uses within the regions of one branch, it has that op and no region.
  std::optional<Use> SoleUse(const Value* value, const Region& region) const {
    ir::Pace();
    const auto found = uses_.find(value);
    if (found == uses_.end() || found->second.size() > kMostUses) return std::nullopt;
    std::optional<Use> sole;
    for (Use use : found->second) {
      if (!region.Encloses(use.region)) continue;
      if (use.region != &region) {
        while (use.region->parent->parent != &region) use.region = use.region->parent->parent;
        use = {nullptr, use.region->parent, 0};
      }
      if (sole.has_value() && (sole->region != nullptr || use.region != nullptr || sole->op != use.op))
        return std::nullopt;
      sole = use;
    }
    return sole;
  }

  // Where the region yields the sum, if it does so on every path and does nothing to it but add products.
  std::optional<size_t> Follow(const Value* sum, const Region& region, std::vector<Op*>& adders) const {
    while (const std::optional<Use> use = SoleUse(sum, region)) {
      if (use->op == nullptr) return use->index;
      const std::optional<size_t> next = ResultOf(*use, sum, adders);
      if (!next.has_value()) break;
      sum = use->op->results[*next];
    }
    return std::nullopt;
  }

  std::optional<size_t> ResultOf(const Use& use, const Value* sum, std::vector<Op*>& adders) const {
    Op& op = *use.op;
    if (op.kind == kMatMulAdd && use.index == 2) {
      adders.push_back(&op);
      return 0;
    }
    if (op.kind == kWhile && use.region != nullptr && IsSum(op, use.index, adders)) return use.index;
    if (op.info().rule != ir::TypeRule::kBranch) return std::nullopt;
    const std::optional<size_t> first = Follow(sum, *op.regions[0], adders);
    for (size_t i = 1; i < op.regions.size() && first.has_value(); ++i) {
      if (Follow(sum, *op.regions[i], adders) != first) return std::nullopt;
    }
    return first;
  }

  absl::flat_hash_map<const Value*, std::vector<Use>> uses_;
};

void MarkOutermost(const Op& loop) {
  ir::ForEachOp(Body(loop), [&](Op& op) { MarkIfRow(op, loop); });
  if (!ir::Contains(Body(loop), kMatMulAdd)) return;
  const Sums sums(loop);
  for (size_t part = 0; part < loop.operands.size(); ++part) {
    std::vector<Op*> adders;
    if (loop.operands[part]->type.rank() != 2 || !sums.IsSum(loop, part, adders)) continue;
    for (Op* adder : adders) adder->Set(ir::Attr::kMayWait, true);
  }
}

void MarkWithin(const Region& region) {
  for (const Op* op : region.ops) {
    ir::Pace();
    if (op->kind == kWhile) {
      MarkOutermost(*op);
    } else {
      for (const Region* inner : op->regions) MarkWithin(*inner);
    }
  }
}

}  // namespace

void MarkLoopProducts(ir::Program& program) { MarkWithin(program.body()); }

}  // namespace eddy::passes
