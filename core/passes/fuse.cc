// Groups elementwise ops, so that a device makes one pass over memory for them all.
#include <algorithm>
#include <list>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/passes/optimize.h"
#include "kernels/device.h"

namespace eddy::passes {
namespace {

using ir::Op;
using ir::Region;
using ir::Value;
using enum ir::OpKind;

// A group that waits keeps its operands alive, so only a few wait. What its followers read is all held at once.
constexpr size_t kMostOpenGroups = 8;
constexpr size_t kMostFollowers = 4;

bool IsMap(const Op& op) { return op.info().rule == ir::TypeRule::kElementwise || op.kind == kAccumulate; }

bool IsFusible(const Op& op, HalfTypes half_types) {
  if (!IsMap(op)) return false;
  const ir::Type& type = op.result()->type;
  if (type.is_array() || ir::RunsOnHost(op)) return false;
  if (half_types == HalfTypes::kLeftOut && (ir::IsHalf(type.dtype) || ir::IsHalf(op.operands[0]->type.dtype)))
    return false;
  return ir::IsFloat(type.dtype) || (op.kind != kFloorDivide && op.kind != kRemainder && op.kind != kPow);
}

// Whether it only reads its operands, so that it may wait until the group that it reads has run.
bool CanFollow(const Op& op) {
  const ir::TypeRule rule = op.info().rule;
  return rule == ir::TypeRule::kReduce || op.kind == kSumTo || op.kind == kMatMul || op.kind == kTranspose ||
         op.kind == kReshape;
}

// Whether it can be done on each row of its operand as that is made.
bool ReducesRows(const Op& op) {
  if (op.kind != kSum && op.kind != kProd && op.kind != kMax && op.kind != kMin) return false;
  const ir::Ints& axes = op.List(ir::Attr::kAxes);
  return !axes.empty() && std::ranges::min(axes) + std::ssize(axes) == op.operands[0]->type.rank();
}

// Whether it may write over an operand, which it could not do while a group still had to read that.
bool MayOverwrite(const Op& op) {
  const ir::TypeRule rule = op.info().rule;
  return rule == ir::TypeRule::kScatter || rule == ir::TypeRule::kSliceUpdate || op.kind == kMatMulAdd;
}

struct Group {
  bool Makes(const Value* value) const { return std::ranges::find(members, value->op) != members.end(); }
  bool Precedes(const Value* value) const { return std::ranges::find(followers, value->op) != followers.end(); }
  bool Reads(const Value* value) const { return std::ranges::find(operands, value) != operands.end(); }

  void Add(Op* op) {
    for (Value* operand : op->operands) {
      if (!Makes(operand) && !Reads(operand)) operands.push_back(operand);
    }
    members.push_back(op);
  }
  void Absorb(const Group& other) {
    for (Op* member : other.members) Add(member);
    followers.insert(followers.end(), other.followers.begin(), other.followers.end());
  }
  bool IsScalar() const { return members[0]->result()->type.is_scalar(); }
  // Any member may turn out to be a result.
  size_t Width() const { return operands.size() + members.size(); }

  std::vector<Op*> members;
  ir::Values operands;
  // Ops that use its results, and wait with it.
  std::vector<Op*> followers;
};

// Takes a region's ops in order. Members gather in open groups, each of which is written out when something needs it.
// Ops that share a tensor have one shape, since lowering has made their broadcasts explicit. So do all ops on the
// scalars that a device keeps.
class Grouper {
 public:
  Grouper(ir::Program& program, Region& region, const std::vector<int>& uses, HalfTypes half_types)
      : program_(program), region_(region), uses_(uses), half_types_(half_types) {}

  void Run() {
    for (Op* op : std::exchange(region_.ops, {})) Place(*op);
    CloseIf([](const Group&) { return true; });
  }

 private:
  template <typename Test>
  static auto AnyOperand(const Op& op, Test test) {
    return [&op, test](const Group& group) {
      return std::ranges::any_of(op.operands, [&](const Value* v) { return (group.*test)(v); });
    };
  }

  void CloseIf(absl::FunctionRef<bool(const Group&)> test) {
    open_.remove_if([&](Group& group) {
      if (!test(group)) return false;
      const auto reduction = std::ranges::find_if(
          group.followers, [&](const Op* op) { return ReducesRows(*op) && group.Makes(op->operands[0]); });
      if (reduction != group.followers.end()) {
        group.members.push_back(*reduction);
        group.followers.erase(reduction);
      }
      Write(group);
      return true;
    });
  }

  void Write(const Group& group) {
    region_.ops.push_back(group.members.size() == 1 ? group.members[0] : Fused(group));
    region_.ops.insert(region_.ops.end(), group.followers.begin(), group.followers.end());
  }

  // Where open groups make all the parts, in one shape and for it alone, a concat ends them as one group.
  bool CloseWithConcat(Op& concat) {
    const auto is_part = [&](const Value* part) {
      return uses_[part->id] == 1 && part->type.shape == concat.operands[0]->type.shape &&
             std::ranges::any_of(open_, [&](const Group& group) { return group.Makes(part); });
    };
    if (!std::ranges::all_of(concat.operands, is_part)) return false;
    const auto makes = AnyOperand(concat, &Group::Makes);
    Group joined;
    for (const Group& group : open_) {
      if (makes(group)) joined.Absorb(group);
    }
    if (joined.Width() >= kernels::kMostFusedTensors) return false;
    open_.remove_if(makes);
    joined.members.push_back(&concat);
    Write(joined);
    return true;
  }

  void Place(Op& op) {
    ir::Pace();
    const auto makes = AnyOperand(op, &Group::Makes), precedes = AnyOperand(op, &Group::Precedes);
    const auto feeds = [&](const Group& group) { return makes(group) || precedes(group); };
    if (IsFusible(op, half_types_)) {
      CloseIf(precedes);
      // On its own, an accumulation may have nothing to do.
      if (op.kind != kAccumulate || op.result()->type.is_scalar() || std::ranges::any_of(open_, makes)) return Join(op);
    }
    if (op.kind == kConcat && CloseWithConcat(op)) return;
    if (CanFollow(op) && std::ranges::count_if(open_, feeds) == 1) {
      Group& group = *std::ranges::find_if(open_, feeds);
      if (group.followers.size() < kMostFollowers) return group.followers.push_back(&op);
    }
    const bool waits_for_all = !op.regions.empty() || op.info().Has(ir::kEffect) || op.kind == kNBytes;
    const auto needs_target = [&](const Group& group) {
      const Value* target = op.operands[op.kind == kMatMulAdd ? 2 : 0];
      return group.Reads(target) || std::ranges::any_of(group.followers, [&](const Op* other) {
               return std::ranges::count(other->operands, target) > 0;
             });
    };
    CloseIf(
        [&](const Group& group) { return waits_for_all || feeds(group) || (MayOverwrite(op) && needs_target(group)); });
    region_.ops.push_back(&op);
  }

  void Join(Op& op) {
    const auto is_related = [&](const Group& group) {
      if (group.IsScalar() != op.result()->type.is_scalar()) return false;
      if (group.IsScalar() && group.followers.empty()) return true;
      return std::ranges::any_of(op.operands, [&](const Value* v) {
        return group.Makes(v) || (!v->type.is_scalar() && group.followers.empty() && group.Reads(v));
      });
    };
    Group joined;
    size_t width = 1 + op.operands.size();
    open_.remove_if([&](const Group& group) {
      if (!is_related(group) || width + group.Width() > kernels::kMostFusedTensors) return false;
      width += group.Width();
      joined.Absorb(group);
      return true;
    });
    CloseIf(AnyOperand(op, &Group::Makes));
    if (open_.size() >= kMostOpenGroups)
      CloseIf([oldest = &open_.front()](const Group& group) { return &group == oldest; });
    joined.Add(&op);
    open_.push_back(std::move(joined));
  }

  // The new op takes over the results that are used outside it.
  Op* Fused(const Group& group) {
    ir::Location location = group.members[0]->location;
    location.origin = location.origin.value_or(group.members[0]->kind);
    Op* fused = program_.NewOp(kFused, region_, location);
    Region& region = *program_.AddRegion(*fused);
    absl::flat_hash_map<const Value*, Value*> inside;
    absl::flat_hash_map<const Value*, int> uses_inside;
    fused->operands = group.operands;
    for (const Value* operand : group.operands) inside[operand] = program_.AddArgument(region, operand->type);
    for (const Op* member : group.members) {
      for (const Value* operand : member->operands) ++uses_inside[operand];
    }
    for (Op* member : group.members) {
      Value* result = std::exchange(member->results, {})[0];
      region.ops.emplace_back(member)->parent = &region;
      if (member->kind == kAccumulate) member->kind = kAdd;
      for (Value*& operand : member->operands) operand = inside.at(operand);
      Value* inner = inside[result] = program_.AddResult(*member, result->type);
      if (uses_inside[result] == uses_[result->id] && IsMap(*member)) continue;
      region.results.push_back(inner);
      fused->results.emplace_back(result)->op = fused;
    }
    return fused;
  }

  ir::Program& program_;
  Region& region_;
  const std::vector<int>& uses_;
  const HalfTypes half_types_;
  std::list<Group> open_;
};

void AddProductsInPlace(Region& region, const std::vector<int>& uses) {
  absl::flat_hash_set<const Op*> absorbed;
  for (Op* op : region.ops) {
    ir::Pace();
    if (op->kind != kAccumulate) continue;
    const Value* term = op->operands[1];
    const Op* product = term->op;
    if (product == nullptr || product->kind != kMatMul || product->parent != &region || uses[term->id] != 1 ||
        term->type.rank() != 2 || ir::IsHalf(term->type.dtype))
      continue;
    op->kind = kMatMulAdd;
    op->operands = {product->operands[0], product->operands[1], op->operands[0]};
    op->location = product->location;
    absorbed.insert(product);
  }
  std::erase_if(region.ops, [&](const Op* op) { return absorbed.contains(op); });
}

void FuseWithin(ir::Program& program, Region& region, const std::vector<int>& uses, HalfTypes half_types) {
  for (const Op* op : region.ops) {
    ir::Pace();
    for (Region* inner : op->regions) FuseWithin(program, *inner, uses, half_types);
  }
  AddProductsInPlace(region, uses);
  Grouper(program, region, uses, half_types).Run();
}

}  // namespace

void Fuse(ir::Program& program, HalfTypes half_types) {
  std::vector<int> uses(program.value_count());
  const auto count = [&](const ir::Values& values) {
    for (const Value* value : values) ++uses[value->id];
  };
  count(program.body().results);
  ir::ForEachOp(program.body(), [&](const Op& op) {
    count(op.operands);
    for (const Region* region : op.regions) count(region->results);
  });
  FuseWithin(program, program.body(), uses, half_types);
}

}  // namespace eddy::passes
