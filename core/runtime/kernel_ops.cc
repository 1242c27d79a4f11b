// Ops that a device computes.
#include <algorithm>

#include "core/runtime/instruction.h"
#include "kernels/small_tensor.h"

namespace eddy::runtime {
namespace {

using ir::OpKind;

absl::Status LaunchKernel(Frame& frame, const Instruction& instruction, absl::Span<Tensor> results) {
  // No other op has as many as a fused one may.
  const Tensor* operands[kernels::kMostFusedTensors];
  uint64_t donated = 0;
  for (int i = 0; i < instruction.first_size; ++i) {
    operands[i] = &frame.Operand(instruction, i);
    donated |= uint64_t{instruction.in[i].last} << i;
  }
  return instruction.kernel->Run(frame.stream(), {absl::MakeSpan(operands, instruction.first_size), donated, results});
}

absl::Status Launch(Frame& frame, const Instruction& instruction, Tensor& result) {
  if (result.size() == 0) {
    result = Tensor::Repeat(result.dtype, Scalar(), result.shape);
  } else {
    EDDY_RETURN_IF_ERROR(LaunchKernel(frame, instruction, absl::MakeSpan(&result, 1)));
  }
  return frame.EndTensor(instruction.out[0]);
}

// Lowering has made these shapes equal. They are compared all the same, so that memory safety rests on no proof.
absl::Status RequireEqual(absl::Span<const ir::Dim> a, absl::Span<const ir::Dim> b) {
  if (a.size() == b.size() && std::equal(a.begin(), a.end(), b.begin(), std::equal_to())) return absl::OkStatus();
  return Error(Reason::kShapeMismatch, "shapes ", ir::ShapeToString(a), " and ", ir::ShapeToString(b), " differ");
}

absl::Status General(Frame& frame, const Instruction& instruction) {
  Tensor& result = frame.BeginTensor(instruction.out[0]);
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, result.shape));
  return Launch(frame, instruction, result);
}

absl::Status CommonShape(Frame& frame, const Instruction& instruction, ir::Shape& common) {
  const ir::Shape* first = nullptr;
  for (int i = 0; i < std::ssize(instruction.in); ++i) {
    if (instruction.in[i].scalar) continue;
    const ir::Shape& shape = frame.Operand(instruction, i).shape;
    if (shape.empty()) continue;
    if (first == nullptr) {
      common = *(first = &shape);
    } else {
      EDDY_RETURN_IF_ERROR(RequireEqual(*first, shape));
    }
  }
  if (first == nullptr) common.clear();
  return absl::OkStatus();
}

absl::Status Elementwise(Frame& frame, const Instruction& instruction) {
  Tensor& result = frame.BeginTensor(instruction.out[0]);
  EDDY_RETURN_IF_ERROR(CommonShape(frame, instruction, result.shape));
  return Launch(frame, instruction, result);
}

absl::Status PutResults(Frame& frame, const Instruction& instruction, absl::Span<Tensor> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (instruction.out[i].scalar) EDDY_RETURN_IF_ERROR(Settle(results[i], frame.stream()));
    frame.Put(instruction.out[i], std::move(results[i]));
  }
  return absl::OkStatus();
}

absl::Status Fused(Frame& frame, const Instruction& instruction) {
  const absl::Span<Tensor> results = frame.Results(instruction.out.size());
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(CommonShape(frame, instruction, shape));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].dtype = instruction.out[i].dtype;
    results[i].offset = 0;
    results[i].shape = shape;
  }
  if (const ir::Op* ending = ir::EndingOf(*instruction.op); ending != nullptr && ending->kind == OpKind::kConcat) {
    results.back().shape[ending->axis()] *= std::ssize(ending->operands);
    EDDY_RETURN_IF_ERROR(ir::CheckShapeFits(results.back().shape));
  } else if (ending != nullptr) {
    ir::Shape& reduced = results.back().shape;
    reduced.resize(shape.size() - ending->List(ir::Attr::kAxes).size());
    if (ending->Bool(ir::Attr::kKeepDims)) reduced.resize(shape.size(), 1);
  }
  // A reduction of nothing may have elements.
  size_t empty = 0;
  for (; empty < results.size() && results[empty].size() == 0; ++empty)
    results[empty].strides.assign(results[empty].rank(), 0);
  if (empty < results.size()) EDDY_RETURN_IF_ERROR(LaunchKernel(frame, instruction, results.subspan(empty)));
  return PutResults(frame, instruction, results);
}

absl::Status Attention(Frame& frame, const Instruction& instruction) {
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, shape));
  const absl::Span<Tensor> results = frame.Results(instruction.out.size());
  for (int i = 0; i < std::ssize(results); ++i) {
    if (i == 1) shape.pop_back();
    const bool is_gradient = instruction.op->kind == OpKind::kAttentionGrad;
    results[i] =
        Tensor::Repeat(instruction.out[i].dtype, Scalar(), is_gradient ? frame.Operand(instruction, i).shape : shape);
  }
  EDDY_RETURN_IF_ERROR(LaunchKernel(frame, instruction, results));
  return PutResults(frame, instruction, results);
}

absl::Status MatMulAdd(Frame& frame, const Instruction& instruction) {
  Tensor& result = frame.BeginTensor(instruction.out[0]);
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, result.shape));
  EDDY_RETURN_IF_ERROR(RequireEqual(frame.Operand(instruction, 2).shape, result.shape));
  return Launch(frame, instruction, result);
}

absl::Status MatMul(Frame& frame, const Instruction& instruction) {
  const auto batch = [&](int operand) {
    const ir::Shape& shape = frame.Operand(instruction, operand).shape;
    return absl::MakeConstSpan(shape).first(shape.size() - 2);
  };
  EDDY_RETURN_IF_ERROR(RequireEqual(batch(0), batch(1)));
  return General(frame, instruction);
}

// An empty result gets no kernel, which would have checked the indices.
absl::Status CheckIndicesIntoNothing(Frame& frame, const Instruction& instruction, int first) {
  for (int i = first; i < std::ssize(instruction.in); ++i) {
    const int axis = instruction.op->axis() + i - first;
    Tensor x = frame.Operand(instruction, 0), index = frame.Operand(instruction, i);
    if (index.rank() == 0) {
      EDDY_RETURN_IF_ERROR(Settle(index, frame.stream()));
      EDDY_RETURN_IF_ERROR(IndexAxis(x, axis, index.immediate.As<int64_t>(), axis));
    } else if (index.size() > 0 && x.shape[axis] == 0) {
      return Error(Reason::kIndexOutOfRange, "every index is out of range for axis ", axis, " of size 0");
    }
  }
  return absl::OkStatus();
}

absl::Status Indexed(Frame& frame, const Instruction& instruction) {
  const int first = instruction.op->kind == OpKind::kGather ? 1 : 2;
  for (int i = first + 1; i < std::ssize(instruction.in); ++i) {
    EDDY_RETURN_IF_ERROR(RequireEqual(frame.Operand(instruction, first).shape, frame.Operand(instruction, i).shape));
  }
  if (frame.Operand(instruction, 0).size() == 0)
    EDDY_RETURN_IF_ERROR(CheckIndicesIntoNothing(frame, instruction, first));
  return General(frame, instruction);
}

// Most broadcasts of sizes that were not proved equal turn out to be none.
absl::Status SumTo(Frame& frame, const Instruction& instruction) {
  Tensor& result = frame.BeginTensor(instruction.out[0]);
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, result.shape));
  if (result.shape != frame.Operand(instruction, 0).shape) return Launch(frame, instruction, result);
  return frame.Forward(instruction.in[0], instruction.out[0]);
}

// An accumulator that is still all zeros costs nothing to add.
absl::Status Accumulate(Frame& frame, const Instruction& instruction) {
  EDDY_RETURN_IF_ERROR(RequireEqual(frame.Operand(instruction, 0).shape, frame.Operand(instruction, 1).shape));
  for (int i = 0; i < 2; ++i) {
    const Tensor& term = frame.Operand(instruction, i);
    if (term.is_immediate() && term.immediate.bits == 0 && term.rank() > 0 && !kernels::IsSmall(term.shape)) {
      frame.Transfer(instruction.in[1 - i], instruction.out[0]);
      return absl::OkStatus();
    }
  }
  return Elementwise(frame, instruction);
}

}  // namespace

Handler KernelHandler(const ir::Op& op) {
  if (op.kind == OpKind::kFused && (op.results.size() > 1 || ir::EndingOf(op) != nullptr)) return Fused;
  if (op.kind == OpKind::kMatMulAdd) return MatMulAdd;
  switch (op.info().rule) {
    case ir::TypeRule::kElementwise:
      return Elementwise;
    case ir::TypeRule::kMatMul:
      return MatMul;
    case ir::TypeRule::kGather:
    case ir::TypeRule::kScatter:
      return Indexed;
    case ir::TypeRule::kAttention:
      return Attention;
    case ir::TypeRule::kSumTo:
      return SumTo;
    case ir::TypeRule::kAccumulate:
      return Accumulate;
    default:
      return General;
  }
}

}  // namespace eddy::runtime
