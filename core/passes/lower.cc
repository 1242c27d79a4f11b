#include "core/passes/lower.h"

#include <algorithm>

#include "core/ir/builder.h"
#include "core/ir/error.h"
#include "core/ir/verifier.h"
#include "core/passes/composites.h"
#include "core/passes/substitution.h"

namespace eddy::passes {
namespace {

using ir::Builder;
using ir::Op;
using ir::OpKind;
using ir::Value;
using ir::Values;

// Broadcasts operands against each other, on all axes but their last `kept`.
class Broadcaster {
 public:
  Broadcaster(Builder& b, std::vector<Value**> operands, int kept)
      : b_(b), operands_(std::move(operands)), kept_(kept) {
    for (Value** operand : operands_) rank_ = std::max(rank_, (*operand)->type.rank());
  }

  void Run() {
    const auto same = [&](Value** operand) { return Leading(*operand) == Leading(*operands_[0]); };
    if (std::ranges::all_of(operands_, same)) return;
    Values sizes;
    ir::Shape dims;
    for (int axis = 0; axis < rank_ - kept_; ++axis) sizes.push_back(JointSize(axis, dims.emplace_back()));
    for (Value** operand : operands_) {
      if (Leading(*operand) == absl::MakeConstSpan(dims)) continue;
      Values all = sizes;
      for (int axis = (*operand)->type.rank() - kept_; axis < (*operand)->type.rank(); ++axis) {
        all.push_back(b_.Size(*operand, axis));
      }
      *operand = b_.Broadcast(*operand, all);
    }
  }

 private:
  absl::Span<const ir::Dim> Leading(const Value* x) const {
    return absl::MakeConstSpan(x->type.shape).first(x->type.rank() - kept_);
  }

  // Sets `dim` to what is known of the size.
  Value* JointSize(int axis, ir::Dim& dim) {
    absl::InlinedVector<std::pair<Value*, int>, 3> dynamic;
    dim = 1;
    for (Value** operand : operands_) {
      const int own = axis - (rank_ - (*operand)->type.rank());
      if (own < 0) continue;
      const ir::Dim candidate = (*operand)->type.shape[own];
      if (ir::IsStatic(candidate) && candidate != 1) return b_.Int(dim = candidate);
      if (candidate == 1 || candidate == dim) continue;
      dim = dynamic.empty() ? candidate : ir::kUnknown;
      dynamic.emplace_back(*operand, own);
    }
    Value* size = dynamic.empty() ? b_.Int(1) : nullptr;
    for (const auto& [operand, own] : dynamic) {
      size = size == nullptr ? b_.Size(operand, own) : b_.Apply(OpKind::kBroadcastSize, {size, b_.Size(operand, own)});
    }
    return size;
  }

  Builder& b_;
  const std::vector<Value**> operands_;
  const int kept_;
  int rank_ = 0;
};

void MakeBroadcastsExplicit(Builder& b, Op& op) {
  const ir::TypeRule rule = op.info().rule;
  std::vector<Value**> operands;
  for (int i = 0; i < std::ssize(op.operands); ++i) {
    const bool broadcasts = rule == ir::TypeRule::kElementwise ? op.operands[i]->type.rank() > 0
                            : rule == ir::TypeRule::kGather || rule == ir::TypeRule::kScatter
                                ? op.OperandInfoAt(i).kind == ir::OperandKind::kIndex
                                : rule == ir::TypeRule::kMatMul;
    if (broadcasts) operands.push_back(&op.operands[i]);
  }
  if (operands.size() > 1) Broadcaster(b, std::move(operands), rule == ir::TypeRule::kMatMul ? 2 : 0).Run();
}

// Empty if the op stays as it is.
Values Expand(Builder& b, const Op& op) {
  if (op.info().Has(ir::kComposite)) return ExpandComposite(b, op);
  if (op.kind == OpKind::kMatMul) {
    if (Value* product = ExpandMatMul(b, op)) return {product};
  }
  if (op.kind == OpKind::kPow) {
    const ir::Literal* exponent = ir::ScalarConstant(op.operands[1]);
    if (exponent != nullptr && exponent->FloatAt(0) == 2) return {b.Multiply(op.operands[0], op.operands[0])};
  }
  return {};
}

class Lowering {
 public:
  Lowering(ir::Program& program, absl::FunctionRef<bool(const Op&)> keeps) : program_(program), keeps_(keeps) {}

  absl::Status Run() {
    LowerRegion(program_.body());
    return status_.ok() ? ir::Reinfer(program_) : status_;
  }

 private:
  void LowerRegion(ir::Region& region) {
    for (Op* op : std::exchange(region.ops, {})) LowerOp(*op, region);
    substitution_.Apply(region.results);
  }

  void LowerOp(Op& op, ir::Region& region) {
    if (!status_.ok()) return;
    substitution_.Apply(op.operands);
    for (ir::Region* inner : op.regions) LowerRegion(*inner);

    std::vector<Op*> expansion;
    Builder aside = Builder(program_, region, expansion, {}, status_).For(op);
    const Values replacements = op.info().Has(ir::kComposite) && keeps_(op) ? Values() : Expand(aside, op);
    if (replacements.empty()) {
      Builder b = aside.In(region);
      MakeBroadcastsExplicit(b, op);
      region.ops.push_back(&op);
      return;
    }
    for (Op* part : expansion) LowerOp(*part, region);
    for (size_t i = 0; i < op.results.size(); ++i) {
      Value* replacement = substitution_.Resolve(replacements[i]);
      // The later ops were typed with the original's symbols.
      replacement->type = op.results[i]->type;
      substitution_.Replace(op.results[i], replacement);
    }
  }

  ir::Program& program_;
  const absl::FunctionRef<bool(const Op&)> keeps_;
  Substitution substitution_;
  absl::Status status_;
};

}  // namespace

absl::Status Lower(ir::Program& program) {
  return Lower(program, [](const Op&) { return false; });
}

absl::Status Lower(ir::Program& program, absl::FunctionRef<bool(const Op&)> keeps) {
  return Lowering(program, keeps).Run();
}

}  // namespace eddy::passes
