#include "kernels/cpu/pipeline.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/stack_room.h"

namespace eddy::kernels::cpu {
namespace {

using ir::Op;
using ir::Value;
using Ops = std::vector<const Op*>;

// Of the widest value.
constexpr int64_t kPieceBytes = 2048;

// Puts as many inlined ops as can be between two that are not.
Ops InStages(const ir::Region& region) {
  absl::flat_hash_map<const Op*, int> stages = {{nullptr, 0}};
  for (const Op* op : region.ops) {
    int stage = 0;
    for (const Value* operand : op->operands) stage = std::max(stage, stages.at(operand->op));
    // The inlined ones have the even stages.
    stages[op] = stage + ((stage % 2 == 0) != IsInlined(*op) ? 1 : 0);
  }
  Ops ops(region.ops.begin(), region.ops.end());
  std::ranges::stable_sort(ops, {}, [&](const Op* op) { return stages.at(op); });
  return ops;
}

RowCode CodeFor(const ir::Region& region, absl::Span<const Op* const> some, absl::Span<const Op* const> later) {
  RowCode code = {.ops = {some.begin(), some.end()}};
  for (const Op* op : some) {
    for (const Value* operand : op->operands) {
      const bool known =
          std::ranges::count(some, operand->op) + std::ranges::count(code.inputs, operand, &RowCode::Input::value) > 0;
      if (!known) code.inputs.push_back({operand, operand->op == nullptr});
    }
    const auto has_it = [&](const ir::Values& values) { return std::ranges::count(values, op->result()) > 0; };
    if (has_it(region.results) || std::ranges::any_of(later, has_it, &Op::operands))
      code.outputs.push_back(op->result());
  }
  return code;
}

}  // namespace

Pipeline::Pipeline(const ir::Region& region)
    : operands_(region.arguments.size()), results_(region.results.size()), last_use_(operands_), made_at_(results_) {
  absl::flat_hash_map<const Value*, int> places;
  const auto place = [&](const Value* value) {
    const auto [entry, added] = places.try_emplace(value, widths_.size());
    if (added) widths_.push_back(ir::ByteWidth(value->type.dtype));
    return entry->second;
  };
  for (const Value* value : ir::Concatenated({region.arguments, region.results})) place(value);

  const Ops ops = InStages(region);
  for (size_t at = 0; at < ops.size(); ++at) {
    const ElementOp op = ElementOpOf(*ops[at]);
    Call& call = interpreted_.emplace_back(Call{.row = op.row, .out = {place(ops[at]->result())}});
    for (const Value* operand : ops[at]->operands) {
      const size_t in = call.in.emplace_back(place(operand));
      if (in < operands_) last_use_[in] = at;
    }
    if (const size_t result = call.out[0] - operands_; result < results_) made_at_[result] = at;
    cost_ += op.cost;
  }

  for (size_t first = 0, end = 0; first < ops.size(); first = end) {
    for (end = first + 1; end < ops.size() && IsInlined(*ops[first]) && IsInlined(*ops[end]);) ++end;
    if (end == first + 1) {
      compiled_.push_back(interpreted_[first]);
      continue;
    }
    Call& call = compiled_.emplace_back(Call{.function = row_code_.size()});
    const RowCode& code = row_code_.emplace_back(
        CodeFor(region, absl::MakeSpan(ops).subspan(first, end - first), absl::MakeSpan(ops).subspan(end)));
    for (const RowCode::Input& input : code.inputs) call.in.push_back(place(input.value));
    for (const Value* output : code.outputs) call.out.push_back(place(output));
  }
  widest_ = std::ranges::max(widths_);
  piece_ = kPieceBytes / widest_;
}

void Pipeline::Run(const Code* code, const RowInput* operands, char* const* results, int64_t length) const {
  using CompiledRow = void (*)(const RowInput*, char* const*, int64_t);
  static_assert(sizeof(RowInput) == 2 * sizeof(void*), "compiled code reads these");
  const std::vector<Call>& calls = code != nullptr ? compiled_ : interpreted_;
  // A single call has nothing to pass on.
  const int64_t piece = calls.size() == 1 ? length : std::min(length, piece_);
  const int64_t room_each = calls.size() == 1 ? 0 : RoomFor(piece * widest_);
  const size_t outer = operands_ + results_;
  char* const scratch = EDDY_STACK_ROOM((widths_.size() - outer) * room_each);
  for (int64_t start = 0; start < length; start += piece) {
    const auto written = [&](size_t place) {
      return place < outer ? results[place - operands_] + start * widths_[place]
                           : scratch + (place - outer) * room_each;
    };
    const auto read = [&](size_t place) -> RowInput {
      if (place >= operands_) return {written(place), false};
      const RowInput& operand = operands[place];
      return {static_cast<const char*>(operand.data) + (operand.repeats ? 0 : start * widths_[place]), operand.repeats};
    };
    for (const Call& call : calls) {
      RowInput in[kMostFusedTensors];
      char* out[kMostFusedTensors];
      std::ranges::transform(call.in, in, read);
      std::ranges::transform(call.out, out, written);
      const int64_t count = std::min(piece, length - start);
      call.row != nullptr ? void(call.row(in, out[0], count)) : code->Get<CompiledRow>(call.function)(in, out, count);
    }
  }
}

}  // namespace eddy::kernels::cpu
