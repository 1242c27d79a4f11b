#include "core/autodiff/rows.h"

namespace eddy::autodiff {

Rows MergeRows(ir::Builder& b, Rows rows, const ir::Values& row_sizes) {
  using ir::Value;
  using enum ir::OpKind;
  const ir::Attributes first_axis = {{ir::Attr::kAxis, int64_t{0}}};
  Value* total = b.Size(rows.indices, 0);
  Value* order = b.Apply(kArgSort, {rows.indices}, first_axis);
  Value* sorted = b.Apply(kGather, {rows.indices, order}, first_axis);
  Value* shifted = b.Apply(kConcat, {b.Broadcast(b.Int(-1), {b.Int(1)}), sorted}, first_axis);
  Value* before = b.Apply(kSlice, {shifted, b.Int(0), total}, {{ir::Attr::kAxes, ir::Ints{0}}});
  Value* is_new = b.Cast(b.Apply(kNotEqual, {sorted, before}), ir::DType::kI64);
  Value* distinct = b.Apply(kSum, {is_new});
  Value* ranks = b.Subtract(b.Apply(kCumulativeSum, {is_new}, first_axis), b.Int(1));
  Value* places = b.Apply(kScatter, {b.Zeros(ir::DType::kI64, {total}), ranks, order}, first_axis);
  Value* zeros = b.Zeros(rows.values->type.dtype, ir::Concatenated({{distinct}, row_sizes}));
  return {b.Apply(kScatter, {b.Zeros(ir::DType::kI64, {distinct}), sorted, ranks}, first_axis),
          b.Apply(kScatterAdd, {zeros, rows.values, places}, first_axis)};
}

}  // namespace eddy::autodiff
