#include "core/ir/copier.h"

#include <array>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"

namespace eddy::ir {
namespace {

class Copier {
 public:
  // The target either has all the source's symbols, or gets new ones in their place.
  Copier(Program& target, bool renames) : target_(target), renames_(renames) {}
  ~Copier() {
    for (auto page = pages_.begin(); page != pages_.end(); PaceWithoutStopping()) pages_.erase(page++);
  }

  // Makes an existing value of the target stand for `source`, and its sizes for the source's.
  void Bind(const Value* source, Value* value) {
    Counterpart(*source) = value;
    for (int axis = 0; axis < source->type.rank(); ++axis) {
      const Dim from = source->type.shape[axis], to = value->type.shape[axis];
      if (IsSymbol(from) && to != kUnknown) dims_.try_emplace(from, to);
    }
  }

  Value* AddArgument(const Value* source, Region& region) { return Define(*source, *target_.AddArgument(region)); }

  // All that the op uses from outside must have its counterpart by now.
  void CopyOp(const Op& op, Region& region, std::vector<Op*>& ops) {
    Location location = op.location;
    location.file = target_.InternFile(location.file);
    Op& copy = *ops.emplace_back(target_.NewOp(op.kind, region, location));
    copy.attributes = op.attributes;
    copy.operands = Counterparts(op.operands);
    for (const Region* inner : op.regions) CopyRegion(*inner, *target_.AddRegion(copy));
    for (const Value* result : op.results) Define(*result, *target_.AddResult(copy));
  }

  // Returns the counterparts of the source's results.
  Values CopyOps(const Region& source, Region& region, std::vector<Op*>& ops) {
    for (const Op* op : source.ops) CopyOp(*op, region, ops);
    return Counterparts(source.results);
  }

  void CopyRegion(const Region& source, Region& region) {
    for (const Value* argument : source.arguments) AddArgument(argument, region);
    region.results = CopyOps(source, region, region.ops);
  }

 private:
  static constexpr int kPageSize = 32;

  std::optional<Value*>& Counterpart(const Value& source) {
    return pages_[source.id / kPageSize][source.id % kPageSize];
  }

  Dim Translate(Dim dim) {
    if (!renames_ || !IsSymbol(dim)) return dim;
    const auto [entry, added] = dims_.try_emplace(dim);
    if (added) entry->second = target_.NewSymbol();
    return entry->second;
  }

  Value* Define(const Value& source, Value& value) {
    value.type = source.type;
    for (Dim& dim : value.type.shape) dim = Translate(dim);
    value.typed = source.typed;
    value.on_device = source.on_device;
    value.as_size = Translate(source.as_size);
    return Counterpart(source).emplace(&value);
  }

  Values Counterparts(const Values& values) {
    Values counterparts;
    for (const Value* value : values) {
      Pace();
      counterparts.push_back(Counterpart(*value).value());
    }
    return counterparts;
  }

  Program& target_;
  const bool renames_;
  // By the source's ids. Values that are used together mostly share a page.
  absl::node_hash_map<int, std::array<std::optional<Value*>, kPageSize>> pages_;
  absl::flat_hash_map<Dim, Dim> dims_;
};

}  // namespace

void CopyBody(const Program& source, Program& target) {
  Copier(target, /*renames=*/false).CopyRegion(source.body(), target.body());
}

std::unique_ptr<Program> Outline(const Region& region, Values& captures) {
  auto program = std::make_unique<Program>();
  Region& body = program->body();
  Copier copier(*program, /*renames=*/true);
  for (const Value* argument : region.arguments) copier.AddArgument(argument, body);
  captures.clear();
  for (Value* captured : Captures(*region.parent)) {
    // A size must stay a constant to be static, or to be the -1 of a reshape.
    if (ScalarConstant(captured) != nullptr) {
      copier.CopyOp(*captured->op, body, body.ops);
    } else {
      copier.AddArgument(captures.emplace_back(captured), body);
    }
  }
  body.results = copier.CopyOps(region, body, body.ops);
  return program;
}

Values AddInputsLike(Program& program, const Values& models) {
  Copier copier(program, /*renames=*/true);
  Values inputs;
  for (const Value* model : models) inputs.push_back(copier.AddArgument(model, program.body()));
  return inputs;
}

Values Inline(Builder& b, const Program& callee, const Values& inputs) {
  Copier copier(b.program(), /*renames=*/true);
  for (size_t i = 0; i < inputs.size(); ++i) copier.Bind(callee.body().arguments[i], inputs[i]);
  return copier.CopyOps(callee.body(), b.region(), b.ops());
}

}  // namespace eddy::ir
