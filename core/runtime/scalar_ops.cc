// Ops on scalars, which the interpreter computes itself.
#include <concepts>

#include "core/runtime/instruction.h"
#include "kernels/element_functions.h"

namespace eddy::runtime {
namespace {

using ir::OpKind;

template <typename T>
ir::Computed<T> Load(Frame& frame, const Instruction& instruction, int operand) {
  return static_cast<ir::Computed<T>>(frame.scalar(instruction.in[operand]).As<T>());
}

// Stores a T, or the bool of a test.
template <typename T, typename Result>
absl::Status Store(Frame& frame, const Instruction& instruction, Result result) {
  using Stored = std::conditional_t<std::same_as<Result, bool>, bool, T>;
  frame.scalar(instruction.out[0]) = Scalar::Of(static_cast<Stored>(result));
  return absl::OkStatus();
}

template <typename T, typename Function>
absl::Status Unary(Frame& frame, const Instruction& instruction) {
  return Store<T>(frame, instruction, Function()(Load<T>(frame, instruction, 0)));
}

template <typename T, typename Function>
absl::Status Binary(Frame& frame, const Instruction& instruction) {
  const auto second = Load<T>(frame, instruction, 1);
  if (kernels::Rejects(instruction.op->kind, second)) return kernels::Rejection(instruction.op->kind);
  return Store<T>(frame, instruction, Function()(Load<T>(frame, instruction, 0), second));
}

template <typename From, typename To>
absl::Status Cast(Frame& frame, const Instruction& instruction) {
  frame.scalar(instruction.out[0]) = Scalar::Of(kernels::Convert<To>(frame.scalar(instruction.in[0]).As<From>()));
  return absl::OkStatus();
}

absl::Status Select(Frame& frame, const Instruction& instruction) {
  frame.Transfer(instruction.in[frame.scalar(instruction.in[0]).As<bool>() ? 1 : 2], instruction.out[0]);
  return absl::OkStatus();
}

absl::Status Size(Frame& frame, const Instruction& instruction) {
  return Store<int64_t>(frame, instruction, frame.Operand(instruction, 0).shape[instruction.op->axis()]);
}

absl::Status BroadcastSize(Frame& frame, const Instruction& instruction) {
  const int64_t a = frame.Int(instruction.in[0]), b = frame.Int(instruction.in[1]);
  if (a != b || a < 0) {
    ir::Shape unused;
    EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, unused));
  }
  return Store<int64_t>(frame, instruction, a == 1 ? b : a);
}

Handler Arithmetic(OpKind kind, ir::DType dtype) {
  return kernels::VisitElementFunction(kind, [&]<typename Function>(Function) {
    return ir::VisitDType(dtype, []<typename T>() -> Handler {
      using Element = ir::Computed<T>;
      if constexpr (std::invocable<Function, Element>) {
        return Unary<T, Function>;
      } else if constexpr (std::invocable<Function, Element, Element>) {
        return Binary<T, Function>;
      } else {
        return nullptr;
      }
    });
  });
}

}  // namespace

Handler ScalarHandler(const ir::Op& op) {
  if (op.results.size() != 1 || !op.result()->type.is_scalar() || op.operands.empty() || op.kind == OpKind::kFused)
    return nullptr;
  if (op.kind == OpKind::kSize) return Size;
  if (!ir::RunsOnHost(op)) return nullptr;
  const ir::DType dtype = op.operands[0]->type.dtype;
  switch (op.kind) {
    case OpKind::kBroadcastSize:
      return BroadcastSize;
    case OpKind::kSelect:
      return Select;
    case OpKind::kAccumulate:
      return Arithmetic(OpKind::kAdd, dtype);
    case OpKind::kCast:
      return ir::VisitDType(dtype, [&]<typename From>() {
        return ir::VisitDType(op.dtype(), []<typename To>() -> Handler { return Cast<From, To>; });
      });
    default:
      return Arithmetic(op.kind, dtype);
  }
}

}  // namespace eddy::runtime
