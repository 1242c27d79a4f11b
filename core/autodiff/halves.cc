#include "core/autodiff/halves.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/autodiff/budget.h"
#include "core/autodiff/meter.h"
#include "core/autodiff/reverse.h"
#include "core/autodiff/sparse_rows.h"
#include "core/ir/error.h"
#include "core/ir/verifier.h"
#include "core/passes/dead_code.h"
#include "core/passes/optimize.h"

namespace eddy::autodiff {
namespace {

using ir::Value;
using ir::Values;
using Keeping = Task::Keeping;

// Both halves are written into one program, where backward code can simply use forward's values, and then cut apart.
class Deriver {
 public:
  Deriver(const ir::Program& program, const Task& task, Effort& effort)
      : joint_(program.Clone()), body_(joint_->body()), task_(task), effort_(effort) {}

  absl::StatusOr<Split> Run() {
    for (int index : task_.wrt) sources_.push_back(body_.arguments[index]);
    for (int index : task_.seeded) sinks_.push_back(body_.results[index]);
    for (int index : task_.sparse) sparse_.emplace_back(*joint_, body_.arguments[index], status_);
    Tape tape(*joint_, status_);
    EDDY_RETURN_IF_ERROR(WriteBackward(tape));

    Split split;
    EDDY_ASSIGN_OR_RETURN(const Values saved, CutBackward(tape.saved(), split));
    if (budget_.has_value()) budget_->Settle(saved);
    Describe(saved, tape, split);
    if (task_.keeping == Keeping::kWhileItFits) Meter(*joint_, tape, status_);
    EDDY_RETURN_IF_ERROR(status_);
    split.forward = joint_->Clone();
    for (SavedValue& value : split.saved) value.file = split.forward->InternFile(value.file);
    EDDY_RETURN_IF_ERROR(Tidy(*split.forward));
    return split;
  }

 private:
  absl::Status Tidy(ir::Program& half) {
    EDDY_RETURN_IF_ERROR(effort_.Spend(half));
    if (!sparse_.empty()) SparseRows::RemoveTaps(half);
    // Rules repeat constants and sizes, and each further order or level of a budget would multiply them.
    return passes::SimplifyAndShare(half);
  }

  absl::Status WriteBackward(Tape& tape) {
    Values starts = sources_;
    for (const SparseRows& rows : sparse_) starts.insert(starts.end(), rows.logs().begin(), rows.logs().end());
    const auto accumulated = absl::MakeConstSpan(sources_).last(task_.accumulated.value_or(0));
    const Values seeded = ir::Concatenated({sinks_, accumulated});
    const Activity active(*joint_, starts, seeded);
    Gradients gradients(*joint_, active, tape);
    if (task_.keeping == Keeping::kWithinRoom) budget_.emplace(*joint_, active, tape, std::nullopt, status_);
    if (task_.keeping == Keeping::kWithinAllowance) budget_.emplace(*joint_, active, tape, task_.allowance, status_);
    Reversal reversal{gradients, tape, budget_.has_value() ? &*budget_ : nullptr, task_.allowance, effort_};

    ir::Builder b(*joint_, backward_, backward_.ops, {}, status_);
    tape.Enter(body_, backward_);
    Seed(b, seeded, gradients);
    EDDY_RETURN_IF_ERROR(Reverse(body_, b, reversal));
    task_.accumulated.has_value() ? YieldWithFlags(b, gradients) : Yield(b, gradients, tape);
    tape.Leave(body_);
    tape.Finish(backward_);
    return status_;
  }

  void Seed(ir::Builder& b, const Values& seeded, Gradients& gradients) {
    const bool is_part = task_.accumulated.has_value();
    for (const Value* value : seeded)
      joint_->AddArgument(backward_, is_part ? ir::GradientType(value->type) : value->type);
    for (size_t i = 0; i < seeded.size(); ++i) joint_->AddArgument(backward_, ir::Type{ir::DType::kBool});
    const auto given = [&](size_t i) {
      return Gradient{backward_.arguments[i], backward_.arguments[seeded.size() + i]};
    };
    for (size_t i = sinks_.size(); i < seeded.size(); ++i) gradients.Set(seeded[i], given(i));
    for (size_t i = 0; i < sinks_.size(); ++i) {
      Gradient cotangent = given(i);
      if (!is_part && cotangent.value->type.is_array()) cotangent.value = AsGradientArray(b, cotangent.value);
      gradients.Accumulate(b, sinks_[i], cotangent);
    }
  }

  void YieldWithFlags(ir::Builder& b, Gradients& gradients) {
    for (Value* input : sources_) backward_.results.push_back(gradients.Dense(b, input, gradients.Get(input)));
    for (const Value* input : sources_) backward_.results.push_back(Gradients::Flag(b, gradients.Get(input)));
  }

  void Yield(ir::Builder& b, Gradients& gradients, Tape& tape) {
    absl::flat_hash_map<const Value*, Value*> rows_of;
    Values indices;
    for (const SparseRows& sparse : sparse_) {
      const Rows rows = sparse.Collect(b, gradients, tape);
      rows_of[sparse.table()] = rows.values;
      indices.push_back(rows.indices);
    }
    for (Value* input : sources_) {
      Value* gradient = rows_of.contains(input) ? rows_of.at(input) : gradients.Dense(b, input, gradients.Get(input));
      backward_.results.push_back(
          input->type.is_array() ? b.Apply(ir::OpKind::kArrayFill, {gradient, tape.Fetch(input)}) : gradient);
    }
    backward_.results.insert(backward_.results.end(), indices.begin(), indices.end());
  }

  // Returns the candidates that the backward program still reads once it is simplified.
  absl::StatusOr<Values> CutBackward(const Values& candidates, Split& split) {
    backward_.arguments.insert(backward_.arguments.begin(), candidates.begin(), candidates.end());
    std::swap(body_, backward_);
    split.backward = joint_->Clone();
    std::swap(body_, backward_);

    ir::Program& backward = *split.backward;
    EDDY_RETURN_IF_ERROR(Tidy(backward));
    const std::vector<bool> used = passes::RemoveDeadCode(backward);
    Values saved, inputs;
    for (size_t i = 0; i < used.size(); ++i) {
      if (i < candidates.size() && used[i]) saved.push_back(candidates[i]);
      if (i >= candidates.size() || used[i]) inputs.push_back(backward.body().arguments[i]);
    }
    backward.body().arguments = std::move(inputs);
    return saved;
  }

  // Makes forward return the middles.
  void Describe(const Values& saved, const Tape& tape, Split& split) {
    using Role = SavedValue::Role;
    absl::flat_hash_map<const Value*, std::pair<Role, int>> places;
    for (int i = 0; i < std::ssize(body_.arguments); ++i) places.try_emplace(body_.arguments[i], Role::kInput, i);
    for (int i = 0; i < std::ssize(body_.results); ++i) places.try_emplace(body_.results[i], Role::kOutput, i);
    for (Value* value : saved) {
      const auto [role, index] = places.try_emplace(value, Role::kMiddle, std::ssize(body_.results)).first->second;
      if (role == Role::kMiddle) body_.results.push_back(value);
      const ir::Location source = tape.Source(value);
      const bool sizes_only = value->type.is_tensor() && std::ranges::count(value->type.shape, 0) > 0;
      split.saved.push_back({role, index, sizes_only, source.file, source.line});
    }
  }

  const std::unique_ptr<ir::Program> joint_;
  ir::Region& body_;
  ir::Region backward_;
  const Task& task_;
  Effort& effort_;
  absl::Status status_;
  Values sources_, sinks_;
  std::vector<SparseRows> sparse_;
  std::optional<Budget> budget_;
};

}  // namespace

Values Split::SavedFrom(const Values& inputs, const Values& outputs) const {
  Values values;
  for (const SavedValue& value : saved)
    values.push_back((value.role == SavedValue::Role::kInput ? inputs : outputs)[value.index]);
  return values;
}

absl::StatusOr<Split> DeriveHalves(const ir::Program& program, const Task& task, Effort& effort) {
  return Deriver(program, task, effort).Run();
}

}  // namespace eddy::autodiff
