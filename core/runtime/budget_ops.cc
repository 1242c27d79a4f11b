// The ops with which a program keeps to a memory budget.
#include <algorithm>

#include "core/runtime/conform.h"
#include "core/runtime/instruction.h"
#include "core/runtime/supervision.h"

namespace eddy::runtime {
namespace {

using ir::Attr;
using ir::OpKind;

absl::Status Tally(Frame& frame, const Instruction& instruction) {
  const size_t counted = instruction.op->List(Attr::kCounts)[0];
  const bool by_shape = instruction.op->Bool(Attr::kByShape);
  std::vector<Value> values;
  for (Slot slot : instruction.in) values.push_back(frame.Take(slot));
  MemoryTally tally(by_shape ? nullptr : &frame.InputTally());
  for (size_t i = counted; i < values.size(); ++i) tally.Exclude(values[i]);
  int64_t bytes = 0;
  for (size_t i = 0; i < counted; ++i) {
    EDDY_RETURN_IF_ERROR(frame.context().Poll());
    EDDY_ASSIGN_OR_RETURN(const int64_t more,
                          by_shape ? BytesByShape(values[i], frame.context()) : tally.Add(values[i]));
    bytes = std::min(bytes + more, kMostBytes);
  }
  frame.scalar(instruction.out[0]) = Scalar::Of(bytes);
  return absl::OkStatus();
}

// A tally grows with the tapes that it counts.
absl::Status NBytes(Frame& frame, const Instruction& instruction) {
  return Supervise(frame.context(), [&] { return Tally(frame, instruction); }).status();
}

// The run's inputs are free, and so is a buffer that some tape has paid for, and what an array shares with the one
// before it.
absl::StatusOr<int64_t> ElementBytes(Frame& frame, const ir::Op& op, const Array& tape, const Value& element) {
  if (tape.packed() || op.Bool(Attr::kCounted)) return 0;
  if (op.Bool(Attr::kByShape)) return BytesByShape(element, frame.context());
  if (const auto* tensor = std::get_if<Tensor>(&element)) {
    const kernels::Buffer& buffer = tensor->buffer;
    return buffer && !frame.InputTally().Has(buffer) && buffer.Count() ? buffer.charge() : 0;
  }
  const Value previous = tape.size() == 0 ? Value() : tape.Get(tape.size() - 1);
  MemoryTally tally(&frame.InputTally());
  tally.Exclude(previous);
  return tally.Add(element);
}

absl::Status TapeAppend(Frame& frame, const Instruction& instruction) {
  Array tape = frame.TakeArray(instruction.in[0]);
  Value element = frame.Take(instruction.in[1]);
  int64_t room = frame.Int(instruction.in[2]);
  if (room >= 0) {
    EDDY_RETURN_IF_ERROR(tape.Admit(element, frame.context()));
    EDDY_ASSIGN_OR_RETURN(const int64_t bytes, ElementBytes(frame, *instruction.op, tape, element));
    room -= bytes + tape.TreeGrowth();
  }
  if (room >= 0) {
    if (tape.size() >= ir::kMaxElements) return Error(Reason::kSizeOverflow, "the array is too long");
    EDDY_RETURN_IF_ERROR(Conform(element, tape.type().shape, frame.context()));
    EDDY_RETURN_IF_ERROR(tape.Set(tape.size(), std::move(element), frame.context()));
  }
  frame.Put(instruction.out[0], std::move(tape));
  frame.scalar(instruction.out[1]) = Scalar::Of(room);
  return absl::OkStatus();
}

absl::Status KeepIf(Frame& frame, const Instruction& instruction) {
  Value x = frame.Take(instruction.in[0]);
  return frame.Deliver(instruction.out[0], frame.scalar(instruction.in[1]).As<bool>() ? std::move(x) : ZerosLike(x));
}

absl::Status CheckBudget(Frame& frame, const Instruction& instruction) {
  const int64_t needed = frame.Int(instruction.in[0]), budget = frame.Int(instruction.in[1]);
  if (needed <= budget) return absl::OkStatus();
  return Error(Reason::kMemoryBudget, "the gradient needs ", needed, " bytes, but the memory budget is ", budget,
               "; raise it, or mark code outside loops with checkpoint");
}

}  // namespace

Handler BudgetHandler(const ir::Op& op) {
  switch (op.kind) {
    case OpKind::kNBytes:
      return NBytes;
    case OpKind::kTapeAppend:
      return TapeAppend;
    case OpKind::kKeepIf:
      return KeepIf;
    case OpKind::kCheckBudget:
      return CheckBudget;
    default:
      return nullptr;
  }
}

}  // namespace eddy::runtime
