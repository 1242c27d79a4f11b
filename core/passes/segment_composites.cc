// Reductions over the segments of a ragged batch.
#include "core/passes/composites.h"

namespace eddy::passes {
namespace {

using ir::Attr;
using ir::Builder;
using ir::DType;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

ir::Attributes FirstAxis() { return {{Attr::kAxis, int64_t{0}}}; }

Value* Part(Builder& b, Value* vector, int64_t start, Value* size) {
  return b.Apply(kSlice, {vector, b.Int(start), size}, {{Attr::kAxes, ir::Ints{0}}});
}

struct Segments {
  Value* count;
  Value* lengths;
  // Of each row.
  Value* ids;
};

Segments Decode(Builder& b, Value* offsets, Value* rows) {
  const ir::Dim known = offsets->type.shape[0];
  Value* count = known > 0 ? b.Int(known - 1) : b.Subtract(b.Size(offsets, 0), b.Int(1));
  b.Check(b.Apply(kGreaterEqual, {count, b.Int(0)}), "there must be at least one offset");
  const auto at = [&](int64_t index) { return b.Apply(kGather, {offsets, b.Int(index)}, FirstAxis()); };
  b.Check(b.Apply(kEqual, {at(0), b.Int(0)}), "the offsets must start at 0");
  b.Check(b.Apply(kEqual, {at(-1), rows}), "the offsets must end at the number of rows");
  Value* starts = Part(b, offsets, 0, count);
  Value* ends = Part(b, offsets, 1, count);
  b.Check(b.Apply(kMin, {b.Apply(kLessEqual, {starts, ends})}), "the offsets must never fall");

  // A row's segment is the number of those that have ended before it.
  Value* ended = b.Apply(
      kScatterAdd, {b.Zeros(DType::kI64, {b.Add(rows, b.Int(1))}), b.Broadcast(b.Int(1), {count}), ends}, FirstAxis());
  return {count, b.Subtract(ends, starts), b.Apply(kCumulativeSum, {Part(b, ended, 0, rows)}, FirstAxis())};
}

Value* Reduced(Builder& b, const Op& op) {
  Value* values = op.kind == kSegmentMean ? Widened(b, op.operands[0]) : op.operands[0];
  const DType dtype = values->type.dtype;
  Values sizes = b.Sizes(values);
  const Segments segments = Decode(b, op.operands[1], sizes[0]);
  sizes[0] = segments.count;
  if (op.kind == kSegmentMax) {
    Value* least = b.Apply(kMax, {b.Zeros(dtype, {b.Int(0)})});
    return b.Apply(kScatterMax, {b.Broadcast(least, sizes), values, segments.ids}, FirstAxis());
  }
  Value* sums = b.Apply(kScatterAdd, {b.Zeros(dtype, sizes), values, segments.ids}, FirstAxis());
  if (op.kind == kSegmentSum) return sums;
  Values column(sizes.size(), b.Int(1));
  column[0] = segments.count;
  Value* divisors = b.Reshape(b.Cast(b.Apply(kMaximum, {segments.lengths, b.Int(1)}), dtype), column);
  return b.Cast(b.Divide(sums, divisors), op.result()->type.dtype);
}

}  // namespace

Value* ExpandSegments(Builder& b, const Op& op) {
  if (op.kind == kSegmentIds) return Decode(b, op.operands[0], op.operands[1]).ids;
  return op.info().rule == ir::TypeRule::kSegment ? Reduced(b, op) : nullptr;
}

}  // namespace eddy::passes
