// Ops that are views, or copies between views.
#include <algorithm>
#include <functional>

#include "core/runtime/instruction.h"
#include "kernels/small_tensor.h"

namespace eddy::runtime {
namespace {

using ir::Attr;
using ir::OpKind;

// A view keeps its whole buffer alive, and keeps it from being updated in place. So a small part is copied instead,
// which bounds both costs by a multiple of the part's own size.
absl::Status EndPart(Frame& frame, const Instruction& instruction, Tensor& part, int64_t whole_size,
                     bool must_be_row_major = false) {
  constexpr int64_t kLargestCopiedShare = 8;
  if (part.size() == 0) {
    part = Tensor::Repeat(part.dtype, Scalar(), part.shape);
  } else if (!instruction.out[0].scalar && !part.is_immediate() &&
             (part.size() * kLargestCopiedShare < whole_size || (must_be_row_major && !part.IsRowMajor()))) {
    EDDY_RETURN_IF_ERROR(CopyToNewBuffer(part, frame.stream()));
  }
  return frame.EndTensor(instruction.out[0]);
}

// Cuts `x` down to the op's slice, whose starts begin at the operand `first`.
absl::Status CutSlice(Frame& frame, const Instruction& instruction, int first, const ir::Shape& shape, Tensor& x) {
  const ir::Ints& axes = instruction.op->List(Attr::kAxes);
  const ir::Ints& steps = instruction.op->List(Attr::kSteps);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = static_cast<int>(axes[i]);
    EDDY_RETURN_IF_ERROR(SliceAxis(x, axis, frame.Int(instruction.in[first + i]), shape[axis], steps[i]));
  }
  return absl::OkStatus();
}

// Cuts `x` down to what the op's scalar indices pick, which begin at the operand `first`.
absl::Status CutIndexed(Frame& frame, const Instruction& instruction, int first, Tensor& x) {
  const int axis = instruction.op->axis();
  for (int i = first; i < std::ssize(instruction.in); ++i) {
    EDDY_RETURN_IF_ERROR(IndexAxis(x, axis, frame.Int(instruction.in[i]), axis + i - first));
  }
  return absl::OkStatus();
}

absl::Status Constant(Frame& frame, const Instruction& instruction) {
  frame.Put(instruction.out[0], Tensor(*instruction.constant));
  return absl::OkStatus();
}

absl::Status BroadcastOp(Frame& frame, const Instruction& instruction) {
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, shape));
  Tensor& x = frame.BeginTensor(instruction.out[0], instruction, 0);
  // A layout that may not matter must not become one that may.
  if (kernels::IsSmall(x.shape) && !kernels::IsSmall(shape)) EDDY_RETURN_IF_ERROR(MakeRowMajor(x, frame.stream()));
  Broadcast(x, shape);
  return frame.EndTensor(instruction.out[0]);
}

absl::Status TransposeOp(Frame& frame, const Instruction& instruction) {
  const ir::Ints& permutation = instruction.op->List(Attr::kPermutation);
  Transpose(frame.BeginTensor(instruction.out[0], instruction, 0), permutation);
  return frame.EndTensor(instruction.out[0]);
}

absl::Status ReshapeOp(Frame& frame, const Instruction& instruction) {
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, shape));
  EDDY_RETURN_IF_ERROR(Reshape(frame.BeginTensor(instruction.out[0], instruction, 0), shape, frame.stream()));
  return frame.EndTensor(instruction.out[0]);
}

absl::Status Slice(Frame& frame, const Instruction& instruction) {
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, shape));
  Tensor& x = frame.BeginTensor(instruction.out[0], instruction, 0);
  const int64_t whole_size = x.size();
  EDDY_RETURN_IF_ERROR(CutSlice(frame, instruction, 1, shape, x));
  return EndPart(frame, instruction, x, whole_size);
}

absl::Status Index(Frame& frame, const Instruction& instruction) {
  Tensor& x = frame.BeginTensor(instruction.out[0], instruction, 0);
  const int64_t whole_size = x.size();
  EDDY_RETURN_IF_ERROR(CutIndexed(frame, instruction, 1, x));
  // An index on the device gives a copy. A product's bits depend on layouts, and must not on where an index is.
  return EndPart(frame, instruction, x, whole_size, /*must_be_row_major=*/frame.context().is_discrete());
}

// slice_update and slice_add, and scatter and scatter_add at scalar indices.
absl::Status Update(Frame& frame, const Instruction& instruction) {
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, shape));
  Tensor& x = frame.BeginTensor(instruction.out[0], instruction, 0);
  const Tensor& update = frame.Operand(instruction, 1);
  EDDY_RETURN_IF_ERROR(MakeWritable(x, frame.stream()));
  Tensor part = x;
  const OpKind kind = instruction.op->kind;
  const bool sliced = kind == OpKind::kSliceUpdate || kind == OpKind::kSliceAdd;
  EDDY_RETURN_IF_ERROR(sliced ? CutSlice(frame, instruction, 2, update.shape, part)
                              : CutIndexed(frame, instruction, 2, part));
  if (part.size() > 0) {
    const bool adds = kind == OpKind::kSliceAdd || kind == OpKind::kScatterAdd;
    EDDY_RETURN_IF_ERROR(adds ? frame.stream().Add(update, part) : frame.stream().Copy(update, part));
  }
  return frame.EndTensor(instruction.out[0]);
}

absl::Status Concat(Frame& frame, const Instruction& instruction) {
  Tensor& result = frame.BeginTensor(instruction.out[0]);
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, result.shape));
  EDDY_RETURN_IF_ERROR(frame.stream().Allocate(result));
  const int axis = instruction.op->axis();
  Tensor place = result;
  for (int i = 0; i < std::ssize(instruction.in); ++i) {
    const Tensor& part = frame.Operand(instruction, i);
    place.shape[axis] = part.shape[axis];
    if (part.size() > 0) EDDY_RETURN_IF_ERROR(frame.stream().Copy(part, place));
    place.offset += part.shape[axis] * place.strides[axis];
  }
  return frame.EndTensor(instruction.out[0]);
}

}  // namespace

Handler MovementHandler(const ir::Op& op) {
  const auto scalars_from = [&](int first) {
    return std::all_of(op.operands.begin() + first, op.operands.end(), std::mem_fn(&ir::Value::is_host_scalar));
  };
  switch (op.kind) {
    case OpKind::kConstant:
      return Constant;
    case OpKind::kBroadcast:
      return BroadcastOp;
    case OpKind::kTranspose:
      return TransposeOp;
    case OpKind::kReshape:
      return ReshapeOp;
    case OpKind::kSlice:
      return Slice;
    case OpKind::kSliceUpdate:
    case OpKind::kSliceAdd:
      return Update;
    case OpKind::kConcat:
      return Concat;
    case OpKind::kGather:
      return scalars_from(1) ? Index : nullptr;
    case OpKind::kScatter:
    case OpKind::kScatterAdd:
      return scalars_from(2) ? Update : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace eddy::runtime
