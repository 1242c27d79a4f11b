// Gradients of the array ops. A read adds to its slot's gradient; a write takes the slot's gradient and clears it.
// No rule needs an array's elements, only positions and sizes.
#include "core/autodiff/rule.h"
#include "core/ir/op_check.h"

namespace eddy::autodiff {
namespace {

using ir::Builder;
using ir::Value;
using ir::Values;
using enum ir::OpKind;

// The slot that the op touches, counted from the front, since a gradient array does not have its array's length.
Value* Position(Rule& r) {
  const ir::Op& op = r.op;
  const bool counts_from_end = op.kind == kArrayRead || op.kind == kArrayWrite;
  const bool appends = op.kind == kArrayAppend || op.kind == kTapeAppend;
  if (!appends && op.kind != kArrayPop) {
    const ir::Literal* constant = ir::ScalarConstant(op.operands[1]);
    if (!counts_from_end || (constant != nullptr && constant->IntAt(0) >= 0)) return r.In(1);
  }
  return r.FromForward([&](Builder& b) {
    Value* size = b.Apply(kArraySize, {op.operands[0]});
    if (!counts_from_end) return appends ? size : b.Subtract(size, b.Int(1));
    Value* index = op.operands[1];
    return b.Select(b.Apply(kLess, {index, b.Int(0)}), b.Add(index, size), index);
  });
}

void ReadRule(Rule& r) {
  r.Update(0, [&](Value* sum) { return r.b.Apply(kArrayAdd, {sum, Position(r), r.g}); });
}

void WriteRule(Rule& r) {
  Value* position = Position(r);
  if (r.op.kind != kArrayClear) {
    const int element = ir::ElementOperand(r.op);
    r.GiveIfPresent(element, [&] {
      Values operands = r.type(element).is_array() ? Values() : r.Sizes(element);
      operands.insert(operands.begin(), {r.g, position});
      const ir::Op* slot = r.b.Create(kArrayGet, operands);
      return Gradient{slot->results[0], slot->results[1]};
    });
  }
  r.Give(0, [&] { return r.op.kind == kArrayAdd ? r.g : r.b.Apply(kArrayClear, {r.g, position}); });
}

}  // namespace

bool ApplyArrayRule(Rule& r) {
  const auto pass_on = [&](int operand) { r.Give(operand, [&] { return r.g; }); };
  switch (r.op.kind) {
    case kArrayRead:
    case kArrayGet:
      ReadRule(r);
      return true;
    case kArrayPop:
      r.result == 0 ? pass_on(0) : ReadRule(r);
      return true;
    case kArrayWrite:
    case kArrayAppend:
    case kTapeAppend:
    case kArrayAdd:
    case kArrayClear:
      WriteRule(r);
      return true;
    case kArrayUnstack:
      r.Give(0, [&] { return r.b.Sized(kArrayDense, {r.g}, r.Sizes(0)); });
      return true;
    case kArrayStack:
    case kArrayDense:
      r.Give(0, [&] { return AsGradientArray(r.b, r.b.Apply(kArrayUnstack, {r.g})); });
      return true;
    case kAccumulate:
      pass_on(0);
      pass_on(1);
      return true;
    case kKeepIf:
      r.Give(0, [&] { return r.b.Apply(kKeepIf, {r.g, r.In(1)}); });
      return true;
    case kArrayFill:
      pass_on(0);
      return true;
    default:
      return false;
  }
}

}  // namespace eddy::autodiff
