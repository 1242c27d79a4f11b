// Arrays, and the arrays that hold their gradients.
#include <algorithm>

#include "core/runtime/conform.h"
#include "core/runtime/instruction.h"
#include "kernels/small_tensor.h"

namespace eddy::runtime {
namespace {

using ir::OpKind;

// Counts a negative index from the end. With `may_append` the length itself is in range.
absl::StatusOr<int64_t> Position(int64_t index, const Array& array, bool may_append) {
  const int64_t size = array.size();
  if (index >= -size && index < size + may_append && index < ir::kMaxElements) return index < 0 ? index + size : index;
  return Error(Reason::kIndexOutOfRange, "index ", index, " is out of range for an array of ", size, " elements");
}

absl::StatusOr<int64_t> GradientPosition(int64_t index) {
  if (index >= 0 && index < ir::kMaxElements) return index;
  return Error(Reason::kIndexOutOfRange, "index ", index, " is out of range for a gradient array");
}

absl::Status EmptySlot(int64_t index) {
  return Error(Reason::kIndexOutOfRange, "slot ", index, " of the array is empty");
}

absl::Status Store(Array& array, int64_t index, Value&& element, Context& context) {
  EDDY_RETURN_IF_ERROR(Conform(element, array.type().shape, context));
  return array.Set(index, std::move(element), context);
}

// The first operand, in the slot of the first result.
Array& BeginArray(Frame& frame, const Instruction& instruction) {
  frame.Transfer(instruction.in[0], instruction.out[0]);
  return std::get<Array>(frame.value(instruction.out[0]));
}

// A packed element is a view that holds its whole leaf. Tapes pack one of a static shape again, and any other is
// copied.
absl::Status PutElement(Frame& frame, const Instruction& instruction, int result, const Array& array, Value&& element) {
  if (array.packed() && !array.type().shape.empty() && !kernels::IsSmall(instruction.op->results[result]->type.shape))
    EDDY_RETURN_IF_ERROR(CopyToNewBuffer(std::get<Tensor>(element), frame.stream()));
  return frame.Deliver(instruction.out[result], std::move(element));
}

// For the op's result. It packs tensors only if their shape is static: others gain nothing, and could not be shared.
Array EmptyArray(const ir::Op& op, const ir::Shape& element_shape) {
  const ir::Type& type = op.result()->type;
  const bool is_static = std::ranges::all_of(type.shape, ir::IsStatic);
  return {type.dtype, type.depth, element_shape, is_static ? Array::Packing::kSmallTensors : Array::Packing::kNothing};
}

absl::Status New(Frame& frame, const Instruction& instruction) {
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, shape));
  frame.Put(instruction.out[0], EmptyArray(*instruction.op, shape));
  return absl::OkStatus();
}

absl::Status Unstack(Frame& frame, const Instruction& instruction) {
  const Tensor& x = frame.Operand(instruction, 0);
  Array array = EmptyArray(*instruction.op, ir::Shape(x.shape.begin() + 1, x.shape.end()));
  for (int64_t index = 0; index < x.shape[0]; ++index) {
    EDDY_RETURN_IF_ERROR(frame.context().Poll());
    Tensor row = Row(x, index);
    if (!instruction.op->result()->on_device) EDDY_RETURN_IF_ERROR(Settle(row, frame.stream()));
    EDDY_RETURN_IF_ERROR(array.Set(index, std::move(row), frame.context()));
  }
  frame.Put(instruction.out[0], std::move(array));
  return absl::OkStatus();
}

absl::Status Size(Frame& frame, const Instruction& instruction) {
  frame.scalar(instruction.out[0]) = Scalar::Of(frame.array(instruction.in[0]).size());
  return absl::OkStatus();
}

absl::Status Read(Frame& frame, const Instruction& instruction) {
  const Array& array = frame.array(instruction.in[0]);
  EDDY_ASSIGN_OR_RETURN(const int64_t index, Position(frame.Int(instruction.in[1]), array, false));
  Value element = array.Get(index);
  return IsAbsent(element) ? EmptySlot(index) : PutElement(frame, instruction, 0, array, std::move(element));
}

// array_write and array_append.
absl::Status Write(Frame& frame, const Instruction& instruction) {
  Array& array = BeginArray(frame, instruction);
  const int64_t wanted = instruction.in.size() == 3 ? frame.Int(instruction.in[1]) : array.size();
  EDDY_ASSIGN_OR_RETURN(const int64_t index, Position(wanted, array, true));
  return Store(array, index, frame.Take(instruction.in.back()), frame.context());
}

absl::Status Pop(Frame& frame, const Instruction& instruction) {
  Array& array = BeginArray(frame, instruction);
  if (array.size() == 0) return Error(Reason::kIndexOutOfRange, "cannot pop from an empty array");
  EDDY_ASSIGN_OR_RETURN(Value element, array.Pop(frame.context()));
  return IsAbsent(element) ? EmptySlot(array.size()) : PutElement(frame, instruction, 1, array, std::move(element));
}

// Writes runs of neighbours at one go, since each write to a discrete device takes microseconds.
absl::Status CopyPackedScalars(const Array& array, const Tensor& result, Context& context) {
  constexpr int64_t kLongestRun = 1 << 16;
  const int64_t width = ir::ByteWidth(result.dtype);
  std::string run;
  int64_t start = 0;
  const auto write = [&] {
    EDDY_RETURN_IF_ERROR(context.Poll());
    return run.empty() ? absl::OkStatus() : context.stream().Write(run, result, start);
  };
  EDDY_RETURN_IF_ERROR(array.ForEach([&](int64_t index, const Value& element) {
    if (index >= result.shape[0]) return absl::OkStatus();
    if (index * width != start + std::ssize(run) || std::ssize(run) >= kLongestRun) {
      EDDY_RETURN_IF_ERROR(write());
      run.clear();
      start = index * width;
    }
    run.append(reinterpret_cast<const char*>(&std::get<Tensor>(element).immediate.bits), width);
    return absl::OkStatus();
  }));
  return write();
}

// Copies each element into its row of `result`, if that has one.
absl::Status CopyRows(const Array& array, const Tensor& result, Context& context) {
  if (array.packed() && result.rank() == 1) return CopyPackedScalars(array, result, context);
  const ir::Shape row_shape(result.shape.begin() + 1, result.shape.end());
  return array.ForEach([&](int64_t index, Value element) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    if (index >= result.shape[0]) return absl::OkStatus();
    EDDY_RETURN_IF_ERROR(Conform(element, row_shape, context));

    return result.size() == 0 ? absl::OkStatus() : context.stream().Copy(std::get<Tensor>(element), Row(result, index));
  });
}

absl::Status Stack(Frame& frame, const Instruction& instruction) {
  const Array& array = frame.array(instruction.in[0]);
  if (array.filled() < array.size()) return Error(Reason::kIndexOutOfRange, "cannot stack an array with empty slots");
  const Value first = array.Get(0);
  Tensor result{.dtype = array.type().dtype, .shape = IsAbsent(first) ? array.type().shape : TypeOf(first).shape};
  std::ranges::replace(result.shape, ir::kUnknown, 0);
  result.shape.insert(result.shape.begin(), array.size());
  EDDY_RETURN_IF_ERROR(ir::CheckShapeFits(result.shape));
  EDDY_RETURN_IF_ERROR(frame.stream().Allocate(result));
  EDDY_RETURN_IF_ERROR(CopyRows(array, result, frame.context()));
  frame.Put(instruction.out[0], std::move(result));
  return absl::OkStatus();
}

absl::Status AddToSlot(Array& array, int64_t index, Value&& term, Context& context);

// Costs what the smaller of the two holds, unless the larger has to be unpacked.
absl::Status Merge(Array& sum, Array term, Context& context) {
  // The inner arrays of one that is not yet a gradient array would keep their own, narrower shapes.
  const bool may_adopt = sum.type().depth == 1 || (sum.filled() > 0 && sum.type() == term.type());
  if (term.filled() > sum.filled() && may_adopt) {
    Value larger = std::move(term);
    EDDY_RETURN_IF_ERROR(Conform(larger, sum.type().shape, context));
    EDDY_ASSIGN_OR_RETURN(term, std::get<Array>(std::move(larger)).WithElementShape(sum.type().shape, context));
    std::swap(sum, term);
  }
  return term.ForEach([&](int64_t index, Value element) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    return AddToSlot(sum, index, std::move(element), context);
  });
}

absl::Status AddToSlot(Array& array, int64_t index, Value&& term, Context& context) {
  EDDY_ASSIGN_OR_RETURN(Value sum, array.Take(index, context));
  if (auto* inner = std::get_if<Array>(&term)) {
    if (IsAbsent(sum)) sum = Array(array.type().dtype, array.type().depth - 1, array.type().shape);
    EDDY_RETURN_IF_ERROR(Merge(std::get<Array>(sum), std::move(*inner), context));
  } else if (IsAbsent(sum)) {
    sum = std::move(term);
  } else if (Tensor& tensor = std::get<Tensor>(sum); IsHostScalar(tensor) && IsHostScalar(std::get<Tensor>(term))) {
    tensor.immediate = ir::VisitDType(tensor.dtype, [&]<typename T>() {
      const auto number = [](const Tensor& x) { return static_cast<ir::Computed<T>>(x.immediate.As<T>()); };
      return Scalar::Of(static_cast<T>(number(tensor) + number(std::get<Tensor>(term))));
    });
  } else {
    EDDY_RETURN_IF_ERROR(Conform(term, tensor.shape, context));
    EDDY_RETURN_IF_ERROR(MakeWritable(tensor, context.stream()));
    if (tensor.size() > 0) EDDY_RETURN_IF_ERROR(context.stream().Add(std::get<Tensor>(term), tensor));
  }
  return Store(array, index, std::move(sum), context);
}

absl::Status AccumulateArrays(Frame& frame, const Instruction& instruction) {
  return Merge(BeginArray(frame, instruction), frame.TakeArray(instruction.in[1]), frame.context());
}

absl::Status Add(Frame& frame, const Instruction& instruction) {
  EDDY_ASSIGN_OR_RETURN(const int64_t index, GradientPosition(frame.Int(instruction.in[1])));
  Array& array = BeginArray(frame, instruction);
  return AddToSlot(array, index, frame.Take(instruction.in[2]), frame.context());
}

absl::Status Get(Frame& frame, const Instruction& instruction) {
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, shape));
  EDDY_ASSIGN_OR_RETURN(const int64_t index, GradientPosition(frame.Int(instruction.in[1])));
  const ir::Type& type = frame.array(instruction.in[0]).type();
  Value element = frame.array(instruction.in[0]).Get(index);
  frame.scalar(instruction.out[1]) = Scalar::Of(!IsAbsent(element));
  if (IsAbsent(element)) {
    element =
        type.depth > 1 ? Value(Array(type.dtype, type.depth - 1, shape)) : Tensor::Repeat(type.dtype, Scalar(), shape);
  }
  EDDY_RETURN_IF_ERROR(Conform(element, shape, frame.context()));
  return frame.Deliver(instruction.out[0], std::move(element));
}

absl::Status Clear(Frame& frame, const Instruction& instruction) {
  EDDY_ASSIGN_OR_RETURN(const int64_t index, GradientPosition(frame.Int(instruction.in[1])));
  Array& array = BeginArray(frame, instruction);
  return array.Take(index, frame.context()).status();
}

absl::Status Dense(Frame& frame, const Instruction& instruction) {
  ir::Shape shape;
  EDDY_RETURN_IF_ERROR(frame.ResultShape(instruction, shape));
  Tensor result = Tensor::Repeat(instruction.out[0].dtype, Scalar(), shape);
  EDDY_RETURN_IF_ERROR(MakeWritable(result, frame.stream()));
  EDDY_RETURN_IF_ERROR(CopyRows(frame.array(instruction.in[0]), result, frame.context()));
  frame.Put(instruction.out[0], std::move(result));
  return absl::OkStatus();
}

// `gradient` may be absent.
absl::StatusOr<Value> Filled(Value gradient, const Value& like, const ir::Shape& element_shape, Context& context) {
  if (const auto* tensor = std::get_if<Tensor>(&like)) {
    if (IsAbsent(gradient)) return Tensor::Repeat(tensor->dtype, Scalar(), tensor->shape);
    EDDY_RETURN_IF_ERROR(Conform(gradient, tensor->shape, context));
    return gradient;
  }
  const Array& model = std::get<Array>(like);
  Array filled(model.type().dtype, model.type().depth, element_shape);
  EDDY_RETURN_IF_ERROR(model.ForEach([&](int64_t index, const Value& element) -> absl::Status {
    EDDY_RETURN_IF_ERROR(context.Poll());
    Value slot = IsAbsent(gradient) ? Value() : std::get<Array>(gradient).Get(index);
    EDDY_ASSIGN_OR_RETURN(slot, Filled(std::move(slot), element, element_shape, context));
    return Store(filled, index, std::move(slot), context);
  }));
  if (filled.size() < model.size()) EDDY_RETURN_IF_ERROR(filled.Set(model.size() - 1, Value(), context));
  return filled;
}

absl::Status Fill(Frame& frame, const Instruction& instruction) {
  const ir::Shape shape = frame.array(instruction.in[0]).type().shape;
  EDDY_ASSIGN_OR_RETURN(Value filled,
                        Filled(frame.Take(instruction.in[0]), frame.Take(instruction.in[1]), shape, frame.context()));
  frame.Put(instruction.out[0], std::move(filled));
  return absl::OkStatus();
}

}  // namespace

Handler ArrayHandler(const ir::Op& op) {
  switch (op.kind) {
    case OpKind::kArrayNew:
      return New;
    case OpKind::kArrayUnstack:
      return Unstack;
    case OpKind::kArraySize:
      return Size;
    case OpKind::kArrayRead:
      return Read;
    case OpKind::kArrayWrite:
    case OpKind::kArrayAppend:
      return Write;
    case OpKind::kArrayPop:
      return Pop;
    case OpKind::kArrayStack:
      return Stack;
    case OpKind::kAccumulate:
      return op.result()->type.is_array() ? AccumulateArrays : nullptr;
    case OpKind::kArrayAdd:
      return Add;
    case OpKind::kArrayGet:
      return Get;
    case OpKind::kArrayClear:
      return Clear;
    case OpKind::kArrayDense:
      return Dense;
    case OpKind::kArrayFill:
      return Fill;
    default:
      return nullptr;
  }
}

}  // namespace eddy::runtime
