#include "core/passes/probes.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/ir/builder.h"
#include "core/ir/error.h"
#include "core/ir/verifier.h"
#include "core/passes/shown_values.h"

namespace eddy::passes {
namespace {

using ir::Builder;
using ir::Counting;
using ir::Op;
using ir::Region;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

std::string UnusedEmitName(const ir::Program& program) {
  absl::flat_hash_set<std::string_view> taken;
  ir::ForEachOp(program.body(), [&](const Op& op) {
    if (op.kind == kEmit) taken.insert(op.Text(ir::Attr::kName));
  });
  for (int i = 0;; ++i) {
    if (std::string name = absl::StrCat("probe_", i); !taken.contains(name)) return name;
  }
}

Value* AllFinite(Builder& b, Value* x) {
  Value* finite = b.Apply(kIsFinite, {x});
  return x->type.is_scalar() ? finite : b.Apply(kMin, {finite});
}

// The elements of `whole` that an update adds to.
Value* Touched(Builder& b, const Op& update, Value* whole) {
  Values where(update.operands.begin() + 2, update.operands.end());
  if (update.kind == kScatterAdd) return b.Sized(kGather, {whole}, where, update.attributes);
  for (int64_t axis : update.List(ir::Attr::kAxes)) where.push_back(b.Size(update.operands[1], static_cast<int>(axis)));
  return b.Sized(kSlice, {whole}, where, update.attributes);
}

class Prober {
 public:
  explicit Prober(ir::Program& program)
      : program_(program), shown_(ShownValues(program)), caught_up_(program.op_count()) {}

  absl::StatusOr<Probes> Run() {
    probes_.name = UnusedEmitName(program_);
    Rewrite(program_.body(), [](Builder&) {});
    EDDY_RETURN_IF_ERROR(status_);
    EDDY_RETURN_IF_ERROR(ir::Reinfer(program_));
    return std::move(probes_);
  }

 private:
  // One of the user's loops around the place that is being written.
  struct Level {
    int loop;
    // Null where it is not known.
    Value* trip = nullptr;
    // What it is going to be, once that is defined.
    Value* coming = nullptr;
  };

  // `begin` writes what comes first.
  void Rewrite(Region& region, absl::FunctionRef<void(Builder&)> begin) {
    const std::vector<Op*> ops = std::exchange(region.ops, {});
    const size_t log_size = log_.size();
    Builder b(program_, region, region.ops, {}, status_);
    begin(b);
    for (Op* op : ops) RewriteOp(b.For(*op), *op);
    // What a region yields of its own hoisted values, and what a schedule's branches yield, is for backward.
    const Op* parent = region.parent;
    if (parent != nullptr && (parent->kind == kWhile || parent->location.origin != kWhile)) {
      for (const Value* result : region.results) {
        if (result->region != &region) CatchUp(b, result);
      }
    }
    for (; log_.size() > log_size; log_.pop_back()) caught_up_[log_.back()] = false;
  }

  void RewriteOp(Builder b, Op& op) {
    ir::Pace();
    if (!op.location.is_hoisted && !op.info().Has(ir::kPlumbing)) {
      for (const Value* operand : op.operands) CatchUp(b, operand);
    }
    if (op.kind == kWhile) {
      RewriteLoop(b, op);
    } else {
      for (Region* inner : op.regions) Rewrite(*inner, [](Builder&) {});
    }
    if (IsUpdate(op) && Computes(op)) return RewriteUpdate(b, op);
    b.ops().push_back(&op);
    if (!op.location.is_hoisted) ProbeResults(b, op);
    if (!levels_.empty() && levels_.back().coming != nullptr && levels_.back().coming->op == &op)
      levels_.back().trip = levels_.back().coming;
  }

  // To keep the target for the probe would be to copy it, so a scalar tells whether its elements were finite.
  void RewriteUpdate(Builder& b, Op& update) {
    Values operands;
    if (!update.location.is_gradient) {
      Value* zero = b.Constant(ir::Literal::Float(ir::DType::kF32, 0));
      Value* infinity = b.Scalar(zero, std::numeric_limits<double>::infinity());
      operands = {b.Select(AllFinite(b, Touched(b, update, update.operands[0])), zero, infinity), update.operands[1]};
    }
    b.ops().push_back(&update);
    Probe(b, Touched(b, update, update.result()), operands);
  }

  void RewriteLoop(Builder& b, Op& loop) {
    const std::vector<Level> outer = levels_;
    const Counting counting = loop.location.counting;
    // The loops in the gradient rules of other ops are none of the user's.
    if (loop.location.origin.value_or(kWhile) != kWhile) {
      for (Region* inner : loop.regions) Rewrite(*inner, [](Builder&) {});
      return;
    }
    const bool is_stretch = counting == Counting::kStretch || counting == Counting::kReversedStretch;
    if (!is_stretch || levels_.empty()) {
      probes_.loops.push_back(
          {outer.empty() ? -1 : outer.back().loop, Printable(loop.location.file, 400), loop.location.line});
      levels_.push_back({static_cast<int>(probes_.loops.size()) - 1});
    }
    Value* const first = levels_.back().trip;
    if (counting == Counting::kSchedule || (is_stretch && first == nullptr)) {
      Rewrite(Condition(loop), [](Builder&) {});
      const auto marked = std::ranges::find(Body(loop).ops, Counting::kFirstTrip,
                                            [](const Op* op) -> Counting { return op->location.counting; });
      if (marked != Body(loop).ops.end()) {
        Value* start = (*marked)->operands[1];
        (start->op != nullptr && start->region == &Body(loop) ? levels_.back().coming : levels_.back().trip) = start;
      }
      Rewrite(Body(loop), [](Builder&) {});
    } else {
      const bool is_reversed = counting == Counting::kReversed || counting == Counting::kReversedStretch;
      const size_t counter = is_reversed ? 0 : b.AddCarried(loop, b.Int(0), ir::Type{ir::DType::kI64}).index;
      for (Region* inner : loop.regions) {
        Rewrite(*inner, [&](Builder& in) {
          Value* own = inner->arguments[counter];
          levels_.back().trip = is_stretch ? in.Add(first, own) : own;
          if (!is_reversed && inner == &Body(loop)) inner->results[counter] = in.Add(own, in.Int(1));
        });
      }
    }
    levels_ = outer;
  }

  // An op that was hoisted may have run in vain, so it is probed where its result is needed.
  void CatchUp(const Builder& b, const Value* needed) {
    const auto waits = [&](const Value* value) {
      return value->op != nullptr && value->op->location.is_hoisted && value->type.is_tensor() &&
             !caught_up_[value->op->id];
    };
    if (!waits(needed)) return;
    for (std::vector<const Op*> stack = {needed->op}; !stack.empty(); ir::Pace()) {
      const Op& op = *stack.back();
      if (const auto operand = std::ranges::find_if(op.operands, waits); operand != op.operands.end()) {
        stack.push_back((*operand)->op);
        continue;
      }
      stack.pop_back();
      caught_up_[log_.emplace_back(op.id)] = true;
      ProbeResults(b.For(op), op);
    }
  }

  void ProbeResults(Builder b, const Op& op) {
    if (!Computes(op)) return;
    // Attention's other result is only for its gradient.
    for (Value* result : absl::MakeConstSpan(op.results).first(op.kind == kAttention ? 1 : op.results.size())) {
      // No infinity is legitimate in a gradient, wherever it comes from.
      if (shown_[result->id]) Probe(b, result, op.location.is_gradient ? Values() : UsersOperands(op));
    }
  }

  // `b` is for the op that has made the result.
  void Probe(Builder& b, Value* result, const Values& operands) {
    Op& branch = *b.Branch(kIf, AllFinite(b, result), 2);
    Builder otherwise = b.In(*branch.regions[1]);
    const auto emit = [&](Value* value) { otherwise.Create(kEmit, {value}, {{ir::Attr::kName, probes_.name}}); };
    emit(otherwise.Int(std::ssize(probes_.all)));
    int counted = 0;
    for (; counted < std::ssize(levels_) && levels_[counted].trip != nullptr; ++counted) emit(levels_[counted].trip);
    emit(result);
    for (Value* operand : operands) emit(operand);
    probes_.all.push_back({.origin = b.location().origin.value_or(kConstant),
                           .is_gradient = b.location().is_gradient,
                           .loop = counted == 0 ? -1 : levels_[counted - 1].loop,
                           .has_uncounted_loops = counted < std::ssize(levels_),
                           .trips = counted,
                           .operands = static_cast<int>(operands.size())});
  }

  ir::Program& program_;
  const std::vector<bool> shown_;
  // By op: whether a hoisted one has been probed on the way here. The log has those that have, in order.
  std::vector<bool> caught_up_;
  std::vector<int> log_;
  std::vector<Level> levels_;
  Probes probes_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Probes> InsertProbes(ir::Program& program) { return Prober(program).Run(); }

}  // namespace eddy::passes
