// Branches, loops and effects.
#include "core/runtime/instruction.h"
#include "core/runtime/native_loop.h"

namespace eddy::runtime {
namespace {

absl::Status ForwardAll(Frame& frame, const Slots& from, const Slots& to) {
  for (size_t i = 0; i < from.size(); ++i) EDDY_RETURN_IF_ERROR(frame.Forward(from[i], to[i]));
  return absl::OkStatus();
}

absl::Status RunInto(Frame& frame, const Block& block, const Slots& results) {
  EDDY_RETURN_IF_ERROR(frame.Run(block));
  return ForwardAll(frame, block.results, results);
}

absl::Status If(Frame& frame, const Instruction& instruction) {
  return RunInto(frame, instruction.blocks[frame.scalar(instruction.in[0]).As<bool>() ? 0 : 1], instruction.out);
}

absl::Status Switch(Frame& frame, const Instruction& instruction) {
  const int64_t index = frame.Int(instruction.in[0]), count = std::ssize(instruction.blocks);
  if (index < -count || index >= count) {
    return Error(Reason::kIndexOutOfRange, "index ", index, " is out of range for ", count, " branches");
  }
  return RunInto(frame, instruction.blocks[index < 0 ? index + count : index], instruction.out);
}

// Compiled code may leave them in buffers of their own, so all tiers do, and
// what they are measured to hold does not depend on the tier.
absl::Status CopySmallResults(Frame& frame, const Instruction& loop) {
  for (size_t i = 0; i < loop.out.size(); ++i) {
    if (kernels::FitsRegister(loop.op->results[i]->type))
      EDDY_RETURN_IF_ERROR(CopyToNewBuffer(std::get<Tensor>(frame.value(loop.out[i])), frame.stream()));
  }
  return absl::OkStatus();
}

absl::Status While(Frame& frame, const Instruction& instruction) {
  const Block& condition = instruction.blocks[0];
  NativeLoop* const native = instruction.native.get();
  EDDY_RETURN_IF_ERROR(ForwardAll(frame, instruction.in, instruction.state));
  constexpr int64_t kTripsPerTry = 256;
  for (int64_t trips = 0;; ++trips) {
    if (trips % kTripsPerTry == 0 && native != nullptr) {
      if (trips > 0) native->CountTrips(kTripsPerTry);
      EDDY_ASSIGN_OR_RETURN(const bool done, native->TryRun(frame, instruction));
      if (done) break;
    }
    EDDY_RETURN_IF_ERROR(frame.context().Poll());
    EDDY_RETURN_IF_ERROR(frame.stream().BeginTrip());
    EDDY_RETURN_IF_ERROR(frame.Run(condition));
    if (!frame.scalar(condition.results[0]).As<bool>()) {
      if (native != nullptr) native->CountTrips(trips % kTripsPerTry);
      break;
    }
    EDDY_RETURN_IF_ERROR(RunInto(frame, instruction.blocks[1], instruction.next));
    for (size_t i = 0; i < instruction.next.size(); ++i) frame.Transfer(instruction.next[i], instruction.state[i]);
  }
  EDDY_RETURN_IF_ERROR(ForwardAll(frame, instruction.state, instruction.out));
  if (frame.measures() && !frame.context().is_discrete()) EDDY_RETURN_IF_ERROR(CopySmallResults(frame, instruction));
  return instruction.is_outermost ? frame.stream().EndLoops() : absl::OkStatus();
}

absl::Status Emit(Frame& frame, const Instruction& instruction) {
  kernels::Confinement::Release();
  return frame.emit()(instruction.op->Text(ir::Attr::kName), frame.Take(instruction.in[0]));
}

absl::Status Check(Frame& frame, const Instruction& instruction) {
  if (frame.scalar(instruction.in[0]).As<bool>()) return absl::OkStatus();
  return Error(Reason::kCheckFailed, Printable(instruction.op->Text(ir::Attr::kMessage), 1000));
}

absl::Status Identity(Frame& frame, const Instruction& instruction) {
  return frame.Forward(instruction.in[0], instruction.out[0]);
}

}  // namespace

Handler ControlHandler(const ir::Op& op) {
  switch (op.kind) {
    case ir::OpKind::kIf:
      return If;
    case ir::OpKind::kSwitch:
      return Switch;
    case ir::OpKind::kWhile:
      return While;
    case ir::OpKind::kEmit:
      return Emit;
    case ir::OpKind::kCheck:
      return Check;
    case ir::OpKind::kStopGradient:
      return Identity;
    default:
      return nullptr;
  }
}

}  // namespace eddy::runtime
