// Gives equal values one name: those of ops that are alike, and sizes that have one symbol.
#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "core/ir/paced_containers.h"
#include "core/passes/fold.h"
#include "core/passes/optimize.h"
#include "core/passes/substitution.h"

namespace eddy::passes {
namespace {

using ir::Builder;
using ir::Op;
using ir::Region;
using ir::Value;
using enum ir::OpKind;

size_t HashOf(const ir::Literal& literal) {
  size_t hash = absl::HashOf(literal.shape());
  for (size_t start = 0; start < literal.bytes().size(); start += ir::kBytesPerStep, ir::Pace())
    hash = absl::HashOf(hash, literal.bytes().substr(start, ir::kBytesPerStep));
  return hash;
}

bool AreEqual(const ir::Attribute& a, const ir::Attribute& b) {
  const auto *x = std::get_if<ir::Literal>(&a), *y = std::get_if<ir::Literal>(&b);
  if (x == nullptr || y == nullptr) return a == b;
  if (x->dtype() != y->dtype() || x->shape() != y->shape()) return false;
  for (size_t start = 0; start < x->bytes().size(); start += ir::kBytesPerStep, ir::PaceWithoutStopping()) {
    if (x->bytes().substr(start, ir::kBytesPerStep) != y->bytes().substr(start, ir::kBytesPerStep)) return false;
  }
  return true;
}

// Equal for ops that are alike. It keeps its hash, since an op may hold a large constant.
struct OpKey {
  explicit OpKey(const Op& op) : op(&op), hash(absl::HashOf(op.kind, op.operands)) {
    for (const auto& [attr, value] : op.attributes) {
      hash += std::visit(
          [&]<typename T>(const T& held) {
            if constexpr (std::is_same_v<T, ir::Literal>) {
              return HashOf(held);
            } else {
              return absl::HashOf(attr, held);
            }
          },
          value);
    }
  }

  template <typename State>
  friend State AbslHashValue(State state, const OpKey& key) {
    return State::combine(std::move(state), key.hash);
  }

  friend bool operator==(const OpKey& x, const OpKey& y) {
    const Op *a = x.op, *b = y.op;
    // Verified ops of one kind have the same attributes.
    const auto shared = [&](const auto& entry) { return AreEqual(entry.second, *b->Find(entry.first)); };
    return a == b ||
           (x.hash == y.hash && a->kind == b->kind && a->operands == b->operands &&
            ir::IsPinnedToDevice(*a) == ir::IsPinnedToDevice(*b) && std::ranges::all_of(a->attributes, shared));
  }

  const Op* op;
  size_t hash;
};

// What these give depends on more than their operands, or they keep code that is to run again from being merged.
bool IsUnique(const Op& op) {
  return !op.regions.empty() || op.info().Has(ir::kEffect) || op.kind == kNBytes || op.kind == kTapeAppend ||
         op.kind == kKeepIf;
}

class Numbering {
 public:
  void Number(Builder b) {
    Region& region = b.region();
    const size_t ops_before = op_log_.size(), sizes_before = size_log_.size();
    const std::vector<Op*> ops = std::exchange(region.ops, {});
    NoteSizes(b, region.arguments);
    for (Op* op : ops) NumberOp(b.For(*op), *op);
    substitution_.Apply(region.results);
    for (; op_log_.size() > ops_before; op_log_.pop_back()) {
      ir::Pace();
      known_.For(op_log_.back()).erase(op_log_.back());
    }
    for (; size_log_.size() > sizes_before; size_log_.pop_back()) {
      ir::Pace();
      sizes_.For(size_log_.back()).erase(size_log_.back());
    }
  }

 private:
  void NumberOp(Builder b, Op& op) {
    substitution_.Apply(op.operands);
    // What a checkpoint or a rule took from outside would have to be saved.
    const bool closes = op.kind == kCheckpoint || op.kind == kCustomGradient;
    const int outer_scope = std::exchange(scope_, closes ? ++scopes_ : scope_);
    for (Region* inner : op.regions) Number(b.In(*inner));
    scope_ = outer_scope;

    if (Value* same = op.kind == kSize ? KnownSize(b, op) : op.regions.empty() ? Fold(b, op) : nullptr) {
      return substitution_.Replace(
          op.result(), same->op != nullptr && same->op->kind == kConstant ? First(*same->op).result() : same);
    }
    const Op& first = IsUnique(op) ? op : First(op);
    if (&first != &op) {
      for (size_t i = 0; i < op.results.size(); ++i) substitution_.Replace(op.results[i], first.results[i]);
      return;
    }
    b.ops().push_back(&op);
    for (Value* size : op.SizeOperands()) {
      if (op.result()->type.is_tensor() && std::ranges::count(op.result()->type.shape, size->as_size) > 0)
        NoteSize(size);
    }
    NoteSizes(b, op.results);
  }

  const Op& First(const Op& op) {
    const OpKey key(op);
    const auto [entry, added] = known_.For(key).try_emplace(key, scope_);
    if (added) op_log_.push_back(key);
    return entry->second == scope_ || op.kind == kConstant ? *entry->first.op : op;
  }

  Value* KnownSize(Builder& b, const Op& op) {
    const ir::Dim dim = op.operands[0]->type.shape[op.axis()];
    if (ir::IsStatic(dim)) return b.Int(dim);
    return sizes_.contains(dim) ? sizes_.For(dim).at(dim) : nullptr;
  }

  void NoteSize(Value* size) {
    if (ir::IsSymbol(size->as_size) && sizes_.For(size->as_size).try_emplace(size->as_size, size).second)
      size_log_.push_back(size->as_size);
  }

  // Takes each size where its symbol is first met, so that it is outside all the loops that it does not vary with.
  void NoteSizes(Builder& b, const ir::Values& values) {
    for (Value* value : values) {
      for (int axis = 0; axis < value->type.rank() && value->type.is_tensor(); ++axis) {
        if (ir::IsSymbol(value->type.shape[axis]) && !sizes_.contains(value->type.shape[axis]))
          NoteSize(b.Size(value, axis));
      }
    }
  }

  Substitution substitution_;
  // Each op in sight, and the scope that it may be shared in.
  ir::Sharded<absl::flat_hash_map<OpKey, int>> known_;
  ir::Sharded<absl::flat_hash_map<ir::Dim, Value*>> sizes_;
  std::deque<OpKey> op_log_;
  std::vector<ir::Dim> size_log_;
  int scope_ = 0;
  int scopes_ = 0;
};

}  // namespace

void NumberValues(ir::Program& program, absl::Status& status) {
  Numbering().Number(Builder(program, program.body(), program.body().ops, {}, status));
}

}  // namespace eddy::passes
