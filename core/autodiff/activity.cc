#include "core/autodiff/activity.h"

#include "core/ir/paced_containers.h"

namespace eddy::autodiff {
namespace {

using ir::Op;
using ir::OpKind;
using ir::Value;
using Targets = absl::InlinedVector<int, 2>;
using Edges = std::vector<Targets>;

// False for an operand that only selects or shapes the result.
bool PassesGradient(const Op& op, size_t operand, size_t result) {
  if (op.kind == OpKind::kAttention) return result == 0;
  if (op.kind == OpKind::kMaxPoolScatter || op.kind == OpKind::kMaxPoolGather) return operand == 1;
  if (op.kind == OpKind::kArrayFill) return operand == 0;
  return !op.info().Has(ir::kNoGradient);
}

std::vector<bool> Reachable(const Edges& edges, const ir::Values& starts) {
  std::vector<bool> reached(edges.size());
  std::vector<int> pending;
  for (const Value* start : starts) pending.push_back(start->id);
  while (!pending.empty()) {
    ir::Pace();
    const int id = pending.back();
    pending.pop_back();
    if (reached[id]) continue;
    reached[id] = true;
    pending.insert(pending.end(), edges[id].begin(), edges[id].end());
  }
  return reached;
}

}  // namespace

Activity::Activity(const ir::Program& program, const ir::Values& sources, const ir::Values& sinks) {
  Edges forward = ir::PacedVector<Targets>(program.value_count()),
        backward = ir::PacedVector<Targets>(program.value_count());
  const auto link = [&](int from, int to) {
    ir::Pace();
    forward[from].push_back(to);
    backward[to].push_back(from);
  };
  const auto connect = [&](const Value* from, const Value* to) {
    if (ir::IsFloat(from->type.dtype) && ir::IsFloat(to->type.dtype)) link(from->id, to->id);
  };
  // Each result of a rule depends on each input, of whatever dtype. A node between them keeps the edges few.
  const auto connect_rule = [&](const Op& op) {
    const int joint = static_cast<int>(forward.size());
    forward.emplace_back();
    backward.emplace_back();
    for (const Value* input : absl::MakeConstSpan(op.operands).subspan(op.results.size())) link(input->id, joint);
    for (const Value* result : op.results) link(joint, result->id);
  };
  ir::ForEachOp(program.body(), [&](const Op& op) {
    if (op.kind == OpKind::kCustomGradient) return connect_rule(op);
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (op.kind == OpKind::kWhile) {
        const Value* carried = Body(op).arguments[i];
        connect(op.operands[i], carried);
        connect(Body(op).results[i], carried);
        connect(carried, op.results[i]);
        continue;
      }
      for (const ir::Region* branch : op.regions) connect(branch->results[i], op.results[i]);
      for (size_t operand = 0; operand < op.operands.size(); ++operand) {
        if (PassesGradient(op, operand, i)) connect(op.operands[operand], op.results[i]);
      }
    }
  });
  active_ = Reachable(forward, sources);
  const std::vector<bool> useful = Reachable(backward, sinks);
  active_.resize(program.value_count());
  for (size_t id = 0; id < active_.size(); ++id) active_[id] = active_[id] && useful[id];
}

}  // namespace eddy::autodiff
