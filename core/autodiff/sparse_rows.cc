#include "core/autodiff/sparse_rows.h"

#include <algorithm>
#include <utility>

#include "core/autodiff/scalar.h"
#include "core/ir/verifier.h"
#include "core/passes/strip.h"

namespace eddy::autodiff {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Concatenated;
using ir::DType;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

// In a loop, the logs are merged whenever they have grown by this many elements, beyond twice what the last merge left.
// An entry weighs some by itself.
constexpr int64_t kSpareElements = int64_t{1} << 16;
constexpr int64_t kEntryElements = 128;

ir::Attributes FirstOfAxes() { return {{Attr::kAxes, ir::Ints{0}}}; }

bool GathersRows(const Op& op, const Value* table) {
  return op.kind == kGather && op.operands.size() == 2 && op.axis() == 0 && op.operands[0] == table;
}

// For all outputs, so that which rows come does not depend on which have cotangents.
bool IsOnlyGathered(const ir::Program& program, Value* table) {
  const Values& sinks = program.body().results;
  const Activity active(program, {table}, sinks);
  const auto has_table = [&](const Values& values) { return std::ranges::find(values, table) != values.end(); };
  bool only = !has_table(sinks);
  ir::ForEachOp(program.body(), [&](const Op& op) {
    if (GathersRows(op, table) || std::ranges::none_of(op.results, std::cref(active))) return;
    only = only && !has_table(op.operands) && std::ranges::none_of(op.regions, has_table, &ir::Region::results);
  });
  return only;
}

// The entries of both logs, joined.
Rows Joined(Builder& b, const Values& logs, const Values& row_sizes) {
  Value* entries = b.Apply(kArraySize, {logs[0]});
  const auto entry = [&](Builder& in, int log, Value* i) { return in.Apply(kArrayRead, {logs[log], i}); };
  Value* total = b.CountedLoop(entries, false, {b.Int(0)}, [&](Builder& in, Value* i, const Values& sum) {
    return Values{in.Add(sum[0], in.Size(entry(in, 0, i), 0))};
  })[0];
  const Values blank = {b.Zeros(DType::kI64, {total}), b.Zeros(logs[1]->type.dtype, Concatenated({{total}, row_sizes})),
                        b.Int(0)};
  const Values filled = b.CountedLoop(entries, false, blank, [&](Builder& in, Value* i, const Values& state) {
    Value* indices = entry(in, 0, i);
    return Values{in.Apply(kSliceUpdate, {state[0], indices, state[2]}, FirstOfAxes()),
                  in.Apply(kSliceUpdate, {state[1], entry(in, 1, i), state[2]}, FirstOfAxes()),
                  in.Add(state[2], in.Size(indices, 0))};
  });
  return {filled[0], filled[1]};
}

// Its rows are summed in the order of the logs, as a dense gradient would sum them.
Rows Merged(Builder& b, const Values& logs, const Values& row_sizes) {
  return MergeRows(b, Joined(b, logs, row_sizes), row_sizes);
}

Values Appended(Builder& b, const Values& logs, Rows rows) {
  return {b.Apply(kArrayAppend, {logs[0], rows.indices}), b.Apply(kArrayAppend, {logs[1], rows.values})};
}

// So that memory follows the number of distinct rows, and not that of trips. The last of `credits`, if there is one, is
// how many elements may still be logged. Returns all three logs.
Values MergedIfLong(Builder& b, const Values& logs, Value* credits, Value* latest_count, const Values& row_sizes) {
  const Scalar row_elements = Scalar(b, b.Product(row_sizes)) + 1;
  const auto last = [&](Builder& in) { return Values{in.Apply(kArrayRead, {credits, in.Int(-1)})}; };
  const Scalar before(b, b.If(Scalar(b, b.Apply(kArraySize, {credits})) > 0, last,
                              [](Builder& in) { return Values{in.Int(kSpareElements)}; })[0]);
  const Scalar credit = before - row_elements * latest_count - kEntryElements;
  const auto merge = [&](Builder& in) {
    const Rows rows = Merged(in, logs, row_sizes);
    const auto empty = [&](const Value* log) { return EmptyGradientArray(in, log->type); };
    Value* renewed = Scalar(in, in.Size(rows.indices, 0)) * row_elements * 2 + kSpareElements;
    return Concatenated(
        {Appended(in, {empty(logs[0]), empty(logs[1])}, rows), {in.Apply(kArrayAppend, {empty(credits), renewed})}});
  };
  return b.If(credit < 0, merge,
              [&](Builder& in) { return Concatenated({logs, {in.Apply(kArrayAppend, {credits, credit})}}); });
}

}  // namespace

SparseRows::SparseRows(ir::Program& program, Value* table, absl::Status& status) : table_(table) {
  if (!IsOnlyGathered(program, table)) return;
  ir::Region& body = program.body();
  std::vector<Op*> first_ops;
  Builder b(program, body, first_ops, {}, status);
  logs_ = {b.EmptyArray(DType::kI64, 1, {nullptr}),
           b.EmptyArray(table->type.dtype, 1, Values(table->type.rank(), nullptr)), b.EmptyArray(DType::kI64, 1, {})};
  body.ops.insert(body.ops.begin(), first_ops.begin(), first_ops.end());
  AddTaps(b.In(body), false);
}

void SparseRows::AddTaps(Builder b, bool in_loop) {
  for (Op* op : std::exchange(b.region().ops, {})) {
    b.region().ops.push_back(op);
    if (op->kind == kCustomGradient) continue;
    for (ir::Region* inner : op->regions) AddTaps(b.In(*inner), in_loop || op->kind == kWhile);
    Builder at_op = b.For(*op);
    if (GathersRows(*op, table_)) AddTap(at_op, *op, in_loop);
  }
}

void SparseRows::AddTap(Builder& b, Op& gather, bool in_loop) {
  ir::Program& program = b.program();
  const Values sizes = b.Sizes(table_), row_sizes(sizes.begin() + 1, sizes.end());
  // The tap takes over the gather's result, so that its uses need not change.
  Op& tap = *b.ops().emplace_back(program.NewOp(kCustomGradient, b.region(), b.location()));
  tap.results = std::exchange(gather.results, {});
  tap.result()->op = &tap;
  tap.operands = Concatenated({{program.AddResult(gather, tap.result()->type)}, logs_});
  tap.Set(Attr::kCounts, ir::Ints{1, std::ssize(logs_)});

  ir::Region& rule = *program.AddRegion(tap);
  for (const Value* like : Concatenated({tap.results, tap.results, logs_})) program.AddArgument(rule, like->type);
  Builder in = b.In(rule);
  Value* indices = in.Reshape(gather.operands[1], {in.Int(-1)});
  Value* count = in.Size(indices, 0);
  indices = in.Select(in.Apply(kLess, {indices, in.Int(0)}), in.Add(indices, sizes[0]), indices);
  const Values logs = Appended(in, {rule.arguments[2], rule.arguments[3]},
                               {indices, in.Reshape(rule.arguments[1], Concatenated({{count}, row_sizes}))});
  rule.results =
      in_loop ? MergedIfLong(in, logs, rule.arguments[4], count, row_sizes) : Concatenated({logs, {rule.arguments[4]}});
}

Rows SparseRows::Collect(Builder& b, Gradients& gradients, Tape& tape) const {
  const auto gradient = [&](Value* value) { return gradients.Dense(b, value, gradients.Get(value)); };
  if (logs_.empty()) return {b.Iota(tape.Size(table_, 0)), gradient(table_)};
  Values row_sizes;
  for (int axis = 1; axis < table_->type.rank(); ++axis) row_sizes.push_back(tape.Size(table_, axis));
  return Merged(b, {gradient(logs_[0]), gradient(logs_[1])}, row_sizes);
}

void SparseRows::RemoveTaps(ir::Program& half) {
  passes::StripGradientRules(half, [](const Op& op) {
    if (op.kind != kCustomGradient) return false;
    const auto inputs = ir::CustomGradient(op).inputs;
    return !inputs.empty() && !ir::IsFloat(inputs[0]->type.dtype);
  });
}

}  // namespace eddy::autodiff
