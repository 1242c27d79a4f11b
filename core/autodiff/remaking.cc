#include "core/autodiff/remaking.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace eddy::autodiff {
namespace {

using ir::Op;
using ir::Value;
using enum ir::OpKind;

// What computing a byte costs, where saving one costs 1. So a value is worth up to four passes.
constexpr double kPassCost = 0.24;
// What a size that is not static is taken to be.
constexpr double kUsualSize = 100;
// How far back from a value its operands are followed.
constexpr int kReach = 6;

bool IsInput(const Value* value) { return value->op == nullptr && value->region->parent == nullptr; }

// Their bits do not depend on how they are compiled.
bool IsCheapArithmetic(const Op& op) {
  constexpr ir::OpKind kCheap[] = {kIota,         kNegative,   kAbs,       kSign,       kRelu,         kCast,
                                   kAdd,          kSubtract,   kMultiply,  kDivide,     kMaximum,      kMinimum,
                                   kSelect,       kEqual,      kNotEqual,  kLess,       kLessEqual,    kGreater,
                                   kGreaterEqual, kBitwiseAnd, kBitwiseOr, kBitwiseXor, kBitwiseInvert};
  if (op.kind == kRemainder || op.kind == kFloorDivide) return op.result()->type.is_scalar();
  return op.kind == kBroadcastSize || std::ranges::find(kCheap, op.kind) != std::end(kCheap);
}

bool IsPart(const Value* value, const Variance& variance, int reach) {
  const Op* op = value->op;
  if (op == nullptr || reach == 0 || (op->kind != kSlice && op->kind != kGather && op->kind != kArrayRead))
    return false;
  if (!std::all_of(op->operands.begin() + 1, op->operands.end(), [](Value* v) { return v->type.is_scalar(); }))
    return false;
  const Value* whole = op->operands[0];
  return IsInput(whole) || (variance.Of(whole) == 0 && variance.Of(value) > 0) || IsPart(whole, variance, reach - 1);
}

// Costs are for one run of the region of the value that is being decided.
class Costs {
 public:
  Costs(const Variance& variance, int loop_depth, KnownCost known)
      : variance_(variance), loop_depth_(loop_depth), known_(known) {}

  double OfRemaking(const Value* value, int reach) const {
    double cost = kPassCost * UsualBytes(value->type);
    for (const Value* operand : value->op->operands) cost += OfHaving(operand, reach - 1);
    return cost;
  }

 private:
  double OfHaving(const Value* value, int reach) const {
    const Op* op = value->op;
    const bool is_known = op != nullptr && (op->kind == kConstant || op->kind == kSize);
    if (is_known || IsInput(value) || variance_.Of(value) < loop_depth_ || AsCounter(value)) return 0;
    if (const std::optional<double> cost = known_(value)) return *cost;
    const double saving = UsualBytes(value->type);
    if (op == nullptr || reach == 0) return saving;
    if (IsView(value, variance_)) return OfHaving(op->operands[0], reach - 1);
    return IsCheapArithmetic(*op) ? std::min(saving, OfRemaking(value, reach)) : saving;
  }

  const Variance& variance_;
  const int loop_depth_;
  const KnownCost known_;
};

}  // namespace

double UsualBytes(const ir::Type& type) {
  double bytes = static_cast<double>(ir::ByteWidth(type.dtype)) * (type.is_array() ? kUsualSize : 1);
  for (ir::Dim dim : type.shape) bytes *= ir::IsStatic(dim) ? static_cast<double>(dim) : kUsualSize;
  // A tape has a word for each scalar.
  return std::max(bytes, 8.0);
}

std::optional<Counter> AsCounter(const Value* value) {
  const Op* loop = value->op == nullptr ? value->region->parent : nullptr;
  if (loop == nullptr || loop->kind != kWhile || value->type != ir::Type{ir::DType::kI64}) return std::nullopt;
  const ir::Values& state = Body(*loop).arguments;
  // The arguments that were there from the start are numbered in a row.
  const size_t index = value->id - state[0]->id;
  if (index >= state.size() || state[index] != value) return std::nullopt;
  const Op* next = Body(*loop).results[index]->op;
  if (next == nullptr || (next->kind != kAdd && next->kind != kSubtract) || next->operands[0] != value)
    return std::nullopt;
  const ir::Literal* step = ir::ScalarConstant(next->operands[1]);
  if (step == nullptr) return std::nullopt;
  const uint64_t bits = step->IntAt(0);
  return Counter{loop->operands[index], static_cast<int64_t>(next->kind == kAdd ? bits : -bits)};
}

bool IsView(const Value* value, const Variance& variance) {
  if (value->op == nullptr) return false;
  const ir::OpKind kind = value->op->kind;
  return kind == kBroadcast || kind == kReshape || kind == kTranspose || kind == kArrayUnstack ||
         IsPart(value, variance, kReach);
}

std::optional<double> CostIfBetterRemade(const Value* value, const Variance& variance, KnownCost known) {
  const int loop_depth = variance.LoopDepth(*value->region);
  const Costs costs(variance, loop_depth, known);
  // What a view shows is saved if it has to be, so only the work that is already decided carries over.
  if (IsView(value, variance)) return known(value->op->operands[0]).value_or(0);
  if (value->op == nullptr || !IsCheapArithmetic(*value->op)) return std::nullopt;
  // One that is saved once would be made on every trip, and a lone scalar takes no memory.
  if (variance.Of(value) < loop_depth || (loop_depth == 0 && value->type.is_scalar())) return std::nullopt;
  const double cost = costs.OfRemaking(value, kReach);
  return cost < UsualBytes(value->type) ? std::optional(cost) : std::nullopt;
}

void MoveToFirstUse(ir::Region& region, ir::Sharded<absl::flat_hash_set<const Op*>>& movable) {
  std::vector<Op*> fixed = std::exchange(region.ops, {});
  std::erase_if(fixed, [&](const Op* op) {
    ir::Pace();
    return movable.contains(op);
  });
  const auto waits = [&](const Value* value) { return value->region == &region && movable.contains(value->op); };
  const auto place = [&](const ir::Values& uses) {
    std::vector<const Value*> stack(uses.rbegin(), uses.rend());
    while (!stack.empty()) {
      ir::Pace();
      if (!waits(stack.back())) {
        stack.pop_back();
        continue;
      }
      Op* op = stack.back()->op;
      if (const auto first = std::ranges::find_if(op->operands, waits); first != op->operands.end()) {
        stack.push_back(*first);
      } else {
        movable.For(op).erase(region.ops.emplace_back(op));
      }
    }
  };
  for (Op* op : fixed) {
    for (ir::Region* inner : op->regions) MoveToFirstUse(*inner, movable);
    place(op->operands);
    if (!op->regions.empty()) place(ir::Captures(*op));
    region.ops.push_back(op);
  }
  place(region.results);
}

}  // namespace eddy::autodiff
