#include "core/passes/place.h"

#include <algorithm>

namespace eddy::passes {
namespace {

using ir::Op;
using ir::Region;
using ir::Value;
using enum ir::OpKind;

// A scalar, or an array of them.
bool HasAPlace(const Value* value) { return value->type.shape.empty(); }

bool IsCount(const Op& op, size_t result) {
  return op.info().rule == ir::TypeRule::kScalar || ((op.kind == kArrayGet || op.kind == kTapeAppend) && result == 1);
}

bool IsPickFromInput(const Op& op) {
  if (op.kind != kGather || !HasAPlace(op.result())) return false;
  const Value& x = *op.operands[0];
  return x.op == nullptr && x.region->parent == nullptr;
}

// A graph of values and ops, in which being on the device spreads along the edges.
class Placement {
 public:
  Placement(const ir::Program& program, bool ops_are_placed)
      : first_op_(program.value_count()),
        nodes_(program.value_count() + program.op_count()),
        ops_are_placed_(ops_are_placed),
        // A memory budget takes scalars to be packed in their arrays, which only the host can do.
        packs_arrays_(ops_are_placed &&
                      (ir::Contains(program.body(), kNBytes) || ir::Contains(program.body(), kTapeAppend))) {
    AddRegion(program.body(), 0);
  }

  void Seed(const Value* value) { seeds_.push_back(value->id); }

  // A scalar from outside a loop that would alone draw the loop's arithmetic to the device is read before the loop.
  // So a counter stays on the host although its bound came from a tensor.
  void Solve() {
    FetchDecisivePicks();
    Spread(/*enters_loops=*/false);
    for (Node& node : nodes_) {
      for (const Edge& edge : node.edges) node.fetched |= edge.enters_loop && !nodes_[edge.to].reached;
    }
    Spread(/*enters_loops=*/true);
  }

  bool IsOnDevice(const Value* value) const { return nodes_[value->id].reached && !nodes_[value->id].fetched; }
  bool IsReached(const Op& op) const { return nodes_[first_op_ + op.id].reached; }

 private:
  struct Edge {
    int to;
    bool enters_loop;
  };
  struct Node {
    absl::InlinedVector<Edge, 2> edges;
    // How many loops are around it.
    int depth = 0;
    bool reached = false;
    // If it is made on the device, it is read at once.
    bool fetched = false;
  };

  void Define(const ir::Values& values, int depth) {
    for (const Value* value : values) {
      nodes_[value->id].depth = depth;
      if (packs_arrays_ && value->type.is_array()) Fetch(value);
    }
  }
  void Fetch(const Value* value) { nodes_[value->id].fetched = true; }

  // For a use within `depth` loops.
  void Link(const Value* from, int to, int depth) {
    Node& node = nodes_[from->id];
    if (HasAPlace(from)) node.edges.push_back({to, from->type.is_scalar() && node.depth < depth});
  }

  void AddRegion(const Region& region, int depth) {
    Define(region.arguments, depth);
    for (const Op* op : region.ops) {
      ir::Pace();
      for (const Region* inner : op->regions) AddRegion(*inner, depth + (op->kind == kWhile));
      Define(op->results, depth);
      if (op->kind == kWhile) {
        AddLoop(*op, depth);
      } else if (op->regions.empty()) {
        AddPlain(*op, depth);
      } else {
        AddWithRegions(*op, depth);
      }
    }
  }

  // Only the body decides where a scalar is carried; its first value is read if need be.
  void AddLoop(const Op& loop, int depth) {
    Fetch(Condition(loop).results[0]);
    for (size_t i = 0; i < loop.operands.size(); ++i) {
      const Value *carried = Body(loop).arguments[i], *tested = Condition(loop).arguments[i];
      if (carried->type.is_array()) Link(loop.operands[i], carried->id, depth);
      Link(Body(loop).results[i], carried->id, depth + 1);
      Link(carried, loop.results[i]->id, depth);
      Link(carried, tested->id, depth);
      twins_.emplace_back(carried->id, tested->id);
    }
  }

  void AddWithRegions(const Op& op, int depth) {
    const bool branches = op.info().rule == ir::TypeRule::kBranch;
    if (branches) Fetch(op.operands[0]);
    for (const Region* region : absl::MakeConstSpan(op.regions).first(branches ? op.regions.size() : 1)) {
      const ir::Values& yields = op.kind == kCustomGradient ? op.operands : region->results;
      for (size_t i = 0; i < op.results.size(); ++i) Link(yields[i], op.results[i]->id, depth);
      for (size_t i = 0; i < std::min(region->arguments.size(), op.operands.size()); ++i)
        Link(op.operands[i], region->arguments[i]->id, depth);
    }
  }

  void AddPlain(const Op& op, int depth) {
    const int node = first_op_ + op.id;
    const bool is_pinned = ops_are_placed_ && ir::IsPinnedToDevice(op);
    const bool is_pinned_to_host = ops_are_placed_ && !is_pinned && ir::IsInexact(op) && HasAPlace(op.result());
    const bool has_tensors =
        !std::ranges::all_of(op.operands, HasAPlace) || !std::ranges::all_of(op.results, HasAPlace);
    if (is_pinned || has_tensors) seeds_.push_back(node);
    if (depth > 0 && IsPickFromInput(op)) picks_.push_back(op.result()->id);

    bool gives_scalars = false;
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (!HasAPlace(op.results[i]) || IsCount(op, i)) continue;
      nodes_[node].edges.push_back({op.results[i]->id, false});
      gives_scalars = true;
    }
    for (int i = 0; i < std::ssize(op.operands); ++i) {
      using enum ir::OperandKind;
      const ir::OperandKind kind = op.OperandInfoAt(i).kind;
      const bool decides = kind == kMask && op.kind != kSelect;
      if (kind == kOffset || kind == kSize || decides || is_pinned_to_host || (kind == kElement && packs_arrays_)) {
        Fetch(op.operands[i]);
      } else if (gives_scalars) {
        Link(op.operands[i], node, depth);
      }
    }
  }

  // A loop reads what it picks from an input by the page. That beats a wait on each trip for what follows from it.
  void FetchDecisivePicks() {
    if (picks_.empty()) return;
    std::vector<absl::InlinedVector<int, 2>> sources(nodes_.size());
    std::vector<int> pending;
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      ir::Pace();
      for (const Edge& edge : nodes_[i].edges) sources[edge.to].push_back(i);
      if (nodes_[i].fetched && nodes_[i].depth > 0) pending.push_back(i);
    }
    std::vector<bool> is_decisive(nodes_.size());
    while (!pending.empty()) {
      ir::Pace();
      const int node = pending.back();
      pending.pop_back();
      if (is_decisive[node]) continue;
      is_decisive[node] = true;
      pending.insert(pending.end(), sources[node].begin(), sources[node].end());
    }
    for (const int pick : picks_) nodes_[pick].fetched |= is_decisive[pick];
  }

  void Spread(bool enters_loops) {
    for (const auto& [a, b] : twins_) nodes_[a].fetched = nodes_[b].fetched = nodes_[a].fetched || nodes_[b].fetched;
    for (Node& node : nodes_) node.reached = false;
    for (std::vector<int> pending = seeds_; !pending.empty();) {
      ir::Pace();
      Node& node = nodes_[pending.back()];
      pending.pop_back();
      if (std::exchange(node.reached, true) || node.fetched) continue;
      for (const Edge& edge : node.edges) {
        if (enters_loops || !edge.enters_loop) pending.push_back(edge.to);
      }
    }
  }

  const int first_op_;
  std::vector<Node> nodes_;
  std::vector<int> seeds_, picks_;
  // The arguments of a loop's two regions, which share a slot.
  std::vector<std::pair<int, int>> twins_;
  const bool ops_are_placed_, packs_arrays_;
};

}  // namespace

void PlaceOps(ir::Program& program) {
  Placement placement(program, /*ops_are_placed=*/false);
  placement.Solve();
  ir::ForEachOp(program.body(), [&](Op& op) { op.location.on_device = placement.IsReached(op); });
}

void PlaceValues(ir::Program& program, const std::vector<bool>& inputs_on_device) {
  Placement placement(program, /*ops_are_placed=*/true);
  for (size_t i = 0; i < inputs_on_device.size(); ++i) {
    if (inputs_on_device[i]) placement.Seed(program.body().arguments[i]);
  }
  placement.Solve();
  const auto place = [&](const ir::Values& values) {
    for (Value* value : values) value->on_device = HasAPlace(value) && placement.IsOnDevice(value);
  };
  place(program.body().arguments);
  ir::ForEachOp(program.body(), [&](const Op& op) {
    place(op.results);
    for (const Region* region : op.regions) place(region->arguments);
  });
}

}  // namespace eddy::passes
