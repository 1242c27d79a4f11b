// The IR: SSA values, ops, and regions that may use the values around them.
#ifndef EDDY_CORE_IR_PROGRAM_H_
#define EDDY_CORE_IR_PROGRAM_H_

#include <deque>
#include <initializer_list>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_set.h"
#include "absl/status/status.h"
#include "core/ir/literal.h"
#include "core/ir/op_table.h"
#include "core/ir/pace.h"
#include "core/ir/type.h"

namespace eddy::ir {

// The version of the text and protobuf forms that this build writes. It reads all from 1 up to this.
inline constexpr int kIrVersion = 1;
// How deeply regions may nest in a submitted program. Passes recurse on nesting, and on nothing else.
inline constexpr int kMaxNesting = 200;
inline constexpr int kMaxOps = 2'000'000;
// The most operands, results or regions of one submitted op, and arguments or results of one region.
inline constexpr int kMaxWidth = 250'000;

struct Op;
struct Region;

struct Value {
  // Dense within its program, so that tables by value can be vectors.
  int id = 0;
  // Before inference this is only what the source declared, if `typed`.
  Type type;
  bool typed = false;
  // Of a scalar, or an array of them, in a program that is ready to plan: it stays in a device's own memory.
  bool on_device = false;
  // For an i64[]: the Dim that an axis has if it takes its size from this value, once that is known.
  Dim as_size = kUnknown;
  // Null for a region's argument.
  Op* op = nullptr;
  Region* region = nullptr;

  bool is_host_scalar() const { return type.is_scalar() && !on_device; }
};
using Values = absl::InlinedVector<Value*, 4>;

inline Values Concatenated(std::initializer_list<absl::Span<Value* const>> parts) {
  Values all;
  for (const auto part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

inline std::vector<Type> TypesOf(absl::Span<Value* const> values) {
  std::vector<Type> types;
  for (const Value* value : values) types.push_back(value->type);
  return types;
}

using Attribute = std::variant<int64_t, bool, Ints, std::string, DType, Literal>;
using Attributes = std::vector<std::pair<Attr, Attribute>>;

// How the trips of a loop that autodiff has written relate to those of the user's loop.
enum class Counting : uint8_t {
  // Its own trips are the user's.
  kPlain,
  // It goes from the last trip to the first, whose number is its first carried value.
  kReversed,
  // Like those two, for some trips of a loop under a budget. They count from the kFirstTrip of the schedule around it.
  kStretch,
  kReversedStretch,
  // It decides which stretches run. Unless its body has a kFirstTrip, the user's trips are not known within it.
  kSchedule,
  // Not of a loop, but of an op whose second operand is the user's trip that this turn of a schedule starts from.
  kFirstTrip,
};

// What an error says about an op's place in the user's code.
struct Location {
  // Owned by the program. Empty if the place is unknown.
  std::string_view file;
  int line = 0;
  // The op that the user wrote, if this one was derived from it.
  std::optional<OpKind> origin;
  // Whether that op has its operands or its result in a device's own memory. It decides where the kInexact ops on
  // scalars that derive from it run, so that all copies of one give the same bits.
  bool on_device : 1 = false;
  // Whether it belongs to that op's gradient.
  bool is_gradient : 1 = false;
  // Whether it has left a loop, and so may run where the user's op would not have.
  bool is_hoisted : 1 = false;
  Counting counting : 3 = Counting::kPlain;
};

struct Op {
  OpKind kind = OpKind::kConstant;
  // Dense within its program.
  int id = 0;
  Values operands;
  Values results;
  Attributes attributes;
  std::vector<Region*> regions;
  Location location;
  Region* parent = nullptr;

  const OpInfo& info() const { return Info(kind); }
  Value* result() const { return results[0]; }

  const Attribute* Find(Attr attr) const;
  void Set(Attr attr, Attribute value);
  // A verified op has all of its attributes, with defaults filled in, and no axis is negative.
  int64_t Int(Attr attr) const { return std::get<int64_t>(*Find(attr)); }
  bool Bool(Attr attr) const { return std::get<bool>(*Find(attr)); }
  const Ints& List(Attr attr) const { return std::get<Ints>(*Find(attr)); }
  const std::string& Text(Attr attr) const { return std::get<std::string>(*Find(attr)); }
  DType dtype() const { return std::get<DType>(*Find(Attr::kDType)); }
  const Literal& literal() const { return std::get<Literal>(*Find(Attr::kValue)); }
  int axis() const { return static_cast<int>(Int(Attr::kAxis)); }

  // The table's entry for one operand, given that their number is right.
  const OperandInfo& OperandInfoAt(int index) const;
  // The operands of kind kSize, which always come last.
  absl::Span<Value* const> SizeOperands() const;
};

struct Region {
  Values arguments;
  std::vector<Op*> ops;
  Values results;
  // Null for a program's body.
  Op* parent = nullptr;

  // Whether `inner` is this region or lies within it.
  bool Encloses(const Region* inner) const;
};

// The regions of a `while`.
inline Region& Condition(const Op& loop) { return *loop.regions[0]; }
inline Region& Body(const Op& loop) { return *loop.regions[1]; }

// The reduction or the concat that a `fused` op ends with, or null.
inline const Op* EndingOf(const Op& fused) {
  const Op* last = fused.regions[0]->ops.back();
  return last->info().rule != TypeRule::kElementwise ? last : nullptr;
}

inline bool IsInexact(const Op& op) { return op.info().Has(kInexact) && IsFloat(op.result()->type.dtype); }

// Whether an elementwise op runs on a discrete device even if its operands are all scalars on the host.
inline bool IsPinnedToDevice(const Op& op) { return op.location.on_device && IsInexact(op); }

// Whether the interpreter does an elementwise op itself.
bool RunsOnHost(const Op& op);

// The operands of a `custom_gradient`.
struct CustomGradient {
  explicit CustomGradient(const Op& op)
      : outputs(absl::MakeConstSpan(op.operands).first(op.List(Attr::kCounts)[0])),
        inputs(absl::MakeConstSpan(op.operands).subspan(outputs.size(), op.List(Attr::kCounts)[1])),
        captures(absl::MakeConstSpan(op.operands).subspan(outputs.size() + inputs.size())) {}

  absl::Span<Value* const> outputs, inputs, captures;
};

// Owns its values, ops and regions, whose addresses are stable. Those that a pass unlinks stay allocated until the
// program is cloned. A const Program may be read from any number of threads.
class Program {
 public:
  Program();
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // The body's arguments are the inputs, and its results the outputs.
  Region& body() { return regions_.front(); }
  const Region& body() const { return regions_.front(); }
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;

  // The op is not yet in `parent.ops`.
  Op* NewOp(OpKind kind, Region& parent, const Location& location);
  Region* AddRegion(Op& op);
  Value* AddResult(Op& op, std::optional<Type> type = std::nullopt);
  Value* AddArgument(Region& region, std::optional<Type> type = std::nullopt);
  // Each is one more than the greatest id.
  int value_count() const { return static_cast<int>(values_.size()); }
  int op_count() const { return static_cast<int>(ops_.size()); }

  Dim NewSymbol() { return --last_symbol_; }
  Dim NamedSymbol(std::string_view name);
  // Empty for a symbol without a name, and for what is no symbol.
  std::string_view SymbolName(Dim dim) const;

  std::string_view InternFile(std::string_view file) { return *files_.emplace(file).first; }

  // Copies what is reachable from the body.
  std::unique_ptr<Program> Clone() const;

 private:
  Value* NewValue(Region& region, std::optional<Type> type);

  // Nodes lie in the order of their making, so that a pass over a large program reads memory in order.
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::deque<Value> values_{&memory_};
  std::pmr::deque<Op> ops_{&memory_};
  std::pmr::deque<Region> regions_{&memory_};
  Dim last_symbol_ = kUnknown;
  absl::flat_hash_map<std::string, Dim> symbols_by_name_;
  absl::flat_hash_map<Dim, std::string> symbol_names_;
  absl::node_hash_set<std::string> files_;
};

// Calls `visit` on each op within `region`, in order, an op before those in its regions.
template <typename Visitor>
void ForEachOp(const Region& region, Visitor&& visit) {
  for (Op* op : region.ops) {
    Pace();
    visit(*op);
    for (const Region* inner : op->regions) ForEachOp(*inner, visit);
  }
}

// The values from outside `op` that its regions use, each once, in the order of their first use.
Values Captures(const Op& op);

// Whether an op of this kind lies anywhere within the region.
bool Contains(const Region& region, OpKind kind);

// How many levels of regions lie within this one.
int Depth(const Region& region);

// The value of a rank-0 constant, or null.
const Literal* ScalarConstant(const Value* value);

// Makes an error name the op and the user's source line, unless it names an op already.
absl::Status AtOp(const absl::Status& status, const Op& op);

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_PROGRAM_H_
