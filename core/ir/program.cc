#include "core/ir/program.h"

#include <sys/mman.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/cord.h"
#include "core/ir/copier.h"
#include "core/ir/error.h"
#include "core/ir/paced_containers.h"

namespace eddy::ir {
namespace {

// The heap, with huge pages for large blocks. Without them, passes over a large program wait for the page tables.
class NodeMemory final : public std::pmr::memory_resource {
  static constexpr size_t kHugePage = size_t{2} << 20;

  static size_t Alignment(size_t bytes, size_t least) { return bytes >= kHugePage ? kHugePage : least; }

  void* do_allocate(size_t bytes, size_t alignment) override {
    Pace(static_cast<int64_t>(bytes));
    void* address = std::pmr::new_delete_resource()->allocate(bytes, Alignment(bytes, alignment));
    if (bytes >= kHugePage) madvise(address, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    return address;
  }
  void do_deallocate(void* address, size_t bytes, size_t alignment) override {
    std::pmr::new_delete_resource()->deallocate(address, bytes, Alignment(bytes, alignment));
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

NodeMemory* SharedNodeMemory() {
  static NodeMemory* const memory = new NodeMemory;
  return memory;
}

}  // namespace

const Attribute* Op::Find(Attr attr) const {
  for (const auto& [key, value] : attributes) {
    if (key == attr) return &value;
  }
  return nullptr;
}

void Op::Set(Attr attr, Attribute value) {
  for (auto& entry : attributes) {
    if (entry.first == attr) {
      entry.second = std::move(value);
      return;
    }
  }
  attributes.emplace_back(attr, std::move(value));
}

const OperandInfo& Op::OperandInfoAt(int index) const {
  const std::vector<OperandInfo>& groups = info().operands;
  const int64_t variadic = std::ranges::count(groups, true, &OperandInfo::variadic);
  const int64_t single = std::ssize(groups) - variadic;
  if (index < single) return groups[index];
  return groups[single + (index - single) / ((std::ssize(operands) - single) / variadic)];
}

absl::Span<Value* const> Op::SizeOperands() const {
  int first = static_cast<int>(operands.size());
  while (first > 0 && OperandInfoAt(first - 1).kind == OperandKind::kSize) --first;
  return absl::MakeConstSpan(operands).subspan(first);
}

bool Region::Encloses(const Region* inner) const {
  while (inner != this && inner->parent != nullptr) inner = inner->parent->parent;
  return inner == this;
}

Program::Program() : memory_(SharedNodeMemory()) { regions_.emplace_back(); }

Program::~Program() {
  for (; !ops_.empty(); ops_.pop_back()) PaceWithoutStopping();
  for (; !values_.empty(); values_.pop_back()) PaceWithoutStopping();
  for (; !regions_.empty(); regions_.pop_back()) PaceWithoutStopping();
}

Op* Program::NewOp(OpKind kind, Region& parent, const Location& location) {
  Pace();
  return &ops_.emplace_back(Op{.kind = kind, .id = op_count(), .location = location, .parent = &parent});
}

Region* Program::AddRegion(Op& op) {
  Pace();
  return op.regions.emplace_back(&regions_.emplace_back(Region{.parent = &op}));
}

Value* Program::NewValue(Region& region, std::optional<Type> type) {
  Pace();
  const bool typed = type.has_value();
  return &values_.emplace_back(
      Value{.id = value_count(), .type = std::move(type).value_or(Type()), .typed = typed, .region = &region});
}

Value* Program::AddResult(Op& op, std::optional<Type> type) {
  Value* value = op.results.emplace_back(NewValue(*op.parent, std::move(type)));
  value->op = &op;
  return value;
}

Value* Program::AddArgument(Region& region, std::optional<Type> type) {
  return region.arguments.emplace_back(NewValue(region, std::move(type)));
}

Dim Program::NamedSymbol(std::string_view name) {
  Pace();
  const auto [entry, added] = symbols_by_name_.try_emplace(name);
  if (added) symbol_names_.emplace(entry->second = NewSymbol(), name);
  return entry->second;
}

std::string_view Program::SymbolName(Dim dim) const {
  const auto found = symbol_names_.find(dim);
  return found == symbol_names_.end() ? std::string_view() : found->second;
}

std::unique_ptr<Program> Program::Clone() const {
  auto copy = std::make_unique<Program>();
  copy->input_names = PacedCopy(input_names);
  copy->output_names = PacedCopy(output_names);
  copy->last_symbol_ = last_symbol_;
  copy->symbols_by_name_ = symbols_by_name_;
  copy->symbol_names_ = symbol_names_;
  CopyBody(*this, *copy);
  return copy;
}

bool RunsOnHost(const Op& op) {
  return std::ranges::all_of(op.operands, &Value::is_host_scalar) && !IsPinnedToDevice(op);
}

Values Captures(const Op& op) {
  Values captures;
  Sharded<absl::flat_hash_set<const Value*>> seen;
  absl::flat_hash_set<const Region*> inside(op.regions.begin(), op.regions.end());
  std::vector<const Region*> regions(op.regions.begin(), op.regions.end());
  const auto use = [&](const Values& values) {
    for (Value* value : values) {
      Pace();
      if (!inside.contains(value->region) && seen.For(value).insert(value).second) captures.push_back(value);
    }
  };
  for (const Region* region : op.regions) {
    ForEachOp(*region, [&](const Op& inner) {
      use(inner.operands);
      inside.insert(inner.regions.begin(), inner.regions.end());
      regions.insert(regions.end(), inner.regions.begin(), inner.regions.end());
    });
  }
  for (const Region* region : regions) use(region->results);
  return captures;
}

bool Contains(const Region& region, OpKind kind) {
  return std::ranges::any_of(region.ops, [&](const Op* op) {
    Pace();
    return op->kind == kind ||
           std::ranges::any_of(op->regions, [&](const Region* inner) { return Contains(*inner, kind); });
  });
}

int Depth(const Region& region) {
  int depth = 0;
  for (const Op* op : region.ops) {
    Pace();
    for (const Region* inner : op->regions) depth = std::max(depth, 1 + Depth(*inner));
  }
  return depth;
}

const Literal* ScalarConstant(const Value* value) {
  const bool constant = value->op != nullptr && value->op->kind == OpKind::kConstant;
  return constant && value->op->literal().shape().empty() ? &value->op->literal() : nullptr;
}

absl::Status AtOp(const absl::Status& status, const Op& op) {
  const auto key = [](std::string_view fact) { return absl::StrCat(kFactPrefix, fact); };
  if (status.ok() || status.GetPayload(key("op")).has_value()) return status;
  const std::string_view name = Info(op.location.origin.value_or(op.kind)).name;
  const std::string file = Printable(op.location.file, 400);
  absl::Status result =
      WithContext(status, file.empty() ? std::string(name) : absl::StrCat(name, " at ", file, ":", op.location.line));
  result.SetPayload(key("op"), absl::Cord(name));
  if (!file.empty()) {
    result.SetPayload(key("file"), absl::Cord(file));
    result.SetPayload(key("line"), absl::Cord(absl::StrCat(op.location.line)));
  }
  return result;
}

}  // namespace eddy::ir
