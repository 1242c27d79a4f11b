#include "core/autodiff/meter.h"

#include "core/passes/dead_code.h"

namespace eddy::autodiff {

using ir::Builder;
using ir::Op;
using ir::OpKind;
using ir::Value;

const Op* Relay::Note(const Op& op) {
  const Op* outer = op.parent->parent;
  while (outer != nullptr && around_.insert(outer).second) outer = outer->parent->parent;
  return &op;
}

Value* Relay::Run(Builder b, Value* room) const {
  for (Op* op : b.region().ops) {
    if (takers_.contains(op)) op->operands.back() = room;
    if (givers_.contains(op)) room = op->results.back();
    if (!PassesThrough(*op)) continue;
    if (op->kind == OpKind::kWhile) {
      const Builder::Carried carried = b.AddCarried(*op, room, room->type);
      Value* next = Run(b.In(Body(*op)), carried.in_body);
      Body(*op).results[carried.index] = next;
      room = carried.result;
    } else {
      ir::Values yields;
      for (ir::Region* branch : op->regions) yields.push_back(Run(b.In(*branch), room));
      room = b.AddBranchResult(*op, yields);
    }
  }
  return room;
}

void Meter(ir::Program& program, const Tape& tape, absl::Status& status) {
  // Once metered, a tape that backward does not read could no longer be dropped.
  passes::RemoveDeadCode(program);
  ir::Region& body = program.body();
  Value* room = program.AddArgument(body, ir::Type{ir::DType::kI64});
  Relay relay;
  ir::ForEachOp(body, [&](Op& op) {
    if (op.kind != OpKind::kArrayAppend || !tape.IsTape(op.result())) return;
    op.kind = OpKind::kTapeAppend;
    op.attributes = {{ir::Attr::kByShape, false}, {ir::Attr::kCounted, tape.IsTape(op.operands[1])}};
    op.operands.push_back(room);
    program.AddResult(op, room->type);
    relay.AddTaker(op);
    relay.AddGiver(op);
  });
  const Builder b(program, body, body.ops, {}, status);
  body.results.push_back(relay.Run(b, room));
  for (const Op* op : body.ops) {
    if (op->kind != OpKind::kWhile || !relay.PassesThrough(*op)) continue;
    ir::Region& condition = Condition(*op);
    Builder inside = b.In(condition).For(*op);
    Value* fits = inside.Apply(OpKind::kGreaterEqual, {condition.arguments.back(), inside.Int(0)});
    condition.results[0] = inside.Apply(OpKind::kBitwiseAnd, {condition.results[0], fits});
  }
}

}  // namespace eddy::autodiff
