// The planned form of a program, and the state of one run of it.
#ifndef EDDY_CORE_RUNTIME_INSTRUCTION_H_
#define EDDY_CORE_RUNTIME_INSTRUCTION_H_

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "core/ir/error.h"
#include "core/ir/program.h"
#include "core/runtime/memory_tally.h"
#include "core/runtime/value.h"
#include "core/runtime/views.h"

namespace eddy::runtime {

// Where a value lives. Scalars on the host have registers of their own; one that a device may keep is a Tensor.
struct Slot {
  int index = 0;
  bool scalar = false;
  ir::DType dtype = ir::DType::kF32;
  // Of a use: nothing reads the value afterwards, so it may be moved.
  bool last = false;
};
using Slots = absl::InlinedVector<Slot, 4>;

class Frame;
class NativeLoop;
struct Instruction;
using Handler = absl::Status (*)(Frame&, const Instruction&);

struct Block {
  // Values that the block owns and never uses.
  std::vector<int> dead_on_entry;
  std::vector<Instruction> code;
  Slots results;
};

struct Instruction {
  Handler run = nullptr;
  Slots in;
  Slots out;
  // Values to drop afterwards.
  absl::InlinedVector<int, 4> dead;
  const ir::Op* op = nullptr;
  // How many operands come before those of kind kSize.
  int first_size = 0;
  // Within a loop, where the frame remembers its shape rule.
  int memo = -1;
  std::unique_ptr<kernels::Kernel> kernel;
  // The op that the kernel was resolved for, where that is not `op`.
  std::unique_ptr<ir::Op> kernel_op;
  std::unique_ptr<Tensor> constant;
  std::vector<Block> blocks;
  // Of a loop: the arguments of both its regions.
  Slots state;
  // Where the next state waits, because a body may yield its arguments in another order. These are mostly `out`.
  Slots next;
  // Null for a loop that cannot be compiled.
  std::shared_ptr<NativeLoop> native;
  bool is_outermost = false;
};

// What a shape rule gave when it last passed, and for which sizes. In a loop those seldom change.
struct ShapeMemo {
  absl::InlinedVector<int64_t, 12> sizes;
  ir::Shape result;
};

// Receives each `emit`. Its error ends the run.
using EmitSink = absl::FunctionRef<absl::Status(std::string_view name, Value value)>;

class Frame {
 public:
  Frame(std::vector<Scalar> scalars, int value_count, int most_operands, int memos, Context& context, EmitSink emit)
      : scalars_(std::move(scalars)),
        values_(value_count),
        boxes_(most_operands),
        memos_(memos),
        context_(context),
        control_(context.stream().control()),
        emit_(emit) {}

  Context& context() const { return context_; }
  kernels::Stream& stream() const { return context_.stream(); }
  EmitSink emit() const { return emit_; }

  Scalar& scalar(Slot slot) { return scalars_[slot.index]; }
  Scalar* scalars() { return scalars_.data(); }
  // Of a slot that is not a scalar's.
  Value& value(Slot slot) { return values_[slot.index]; }
  // A tensor only gives up its buffer, so that the slot is ready for the next.
  void Drop(absl::Span<const int> indices) {
    for (int index : indices) {
      if (auto* tensor = std::get_if<Tensor>(&values_[index])) {
        tensor->buffer = {};
      } else if (auto* array = std::get_if<Array>(&values_[index])) {
        array->Clear();
      }
    }
  }
  int64_t Int(Slot slot) const { return scalars_[slot.index].As<int64_t>(); }
  const Array& array(Slot slot) const { return std::get<Array>(values_[slot.index]); }

  // A tensor operand, valid until the instruction ends.
  const Tensor& Operand(const Instruction& instruction, int index) {
    const Slot slot = instruction.in[index];
    if (!slot.scalar) return std::get<Tensor>(values_[slot.index]);
    boxes_[index].dtype = slot.dtype;
    boxes_[index].immediate = scalar(slot);
    return boxes_[index];
  }

  // Moves the value out at its last use, and copies it otherwise.
  Value Take(Slot slot) {
    if (slot.scalar) return Tensor{.dtype = slot.dtype, .immediate = scalar(slot)};
    if (auto* tensor = std::get_if<Tensor>(&values_[slot.index]))
      return slot.last ? Value(std::move(*tensor)) : Value(*tensor);
    return TakeArray(slot);
  }
  Array TakeArray(Slot slot) {
    Array& array = std::get<Array>(values_[slot.index]);
    return slot.last ? std::move(array) : array;
  }

  // An instruction makes a tensor in place, between these two. It starts without a buffer, and with any shape.
  Tensor& BeginTensor(Slot slot) {
    Tensor& tensor = slot.scalar ? scalar_result_ : TensorIn(slot);
    tensor.dtype = slot.dtype;
    tensor.offset = 0;
    return tensor;
  }
  // The same, starting as an operand, which is moved at its last use.
  Tensor& BeginTensor(Slot slot, const Instruction& instruction, int operand) {
    Tensor& tensor = slot.scalar ? scalar_result_ : TensorIn(slot);
    const Slot source = instruction.in[operand];
    if (source.last && !source.scalar) return tensor = std::move(std::get<Tensor>(values_[source.index]));
    return tensor = Operand(instruction, operand);
  }
  absl::Status EndTensor(Slot slot) {
    if (!slot.scalar) return absl::OkStatus();
    EDDY_RETURN_IF_ERROR(Settle(scalar_result_, stream()));
    scalar(slot) = scalar_result_.immediate;
    return absl::OkStatus();
  }

  void Put(Slot slot, Tensor&& tensor) {
    if (slot.scalar) {
      scalar(slot) = tensor.immediate;
    } else {
      TensorIn(slot) = std::move(tensor);
    }
  }
  void Put(Slot slot, Array&& array) {
    auto* held = std::get_if<Array>(&values_[slot.index]);
    held != nullptr ? * held = std::move(array) : values_[slot.index].emplace<Array>(std::move(array));
  }
  void Put(Slot slot, Value&& value) {
    auto* tensor = std::get_if<Tensor>(&value);
    tensor != nullptr ? Put(slot, std::move(*tensor)) : Put(slot, std::get<Array>(std::move(value)));
  }

  // These two are Put and Transfer for what may be a scalar on a device that is wanted on the host.
  absl::Status Deliver(Slot slot, Value&& value) {
    if (slot.scalar) EDDY_RETURN_IF_ERROR(Settle(std::get<Tensor>(value), stream()));
    Put(slot, std::move(value));
    return absl::OkStatus();
  }
  absl::Status Forward(Slot from, Slot to) {
    if (ABSL_PREDICT_FALSE(from.scalar != to.scalar)) return Convey(from, to);
    Transfer(from, to);
    return absl::OkStatus();
  }

  // Both slots are scalars' registers, or neither is.
  void Transfer(Slot from, Slot to) {
    if (from.scalar) {
      scalar(to) = scalar(from);
    } else if (from.last) {
      Put(to, std::move(values_[from.index]));
    } else if (const auto* tensor = std::get_if<Tensor>(&values_[from.index])) {
      TensorIn(to) = *tensor;
    } else {
      Put(to, Array(array(from)));
    }
  }

  // Room for the results of a kernel that has several.
  absl::Span<Tensor> Results(size_t count) {
    if (results_.size() < count) results_.resize(count);
    return absl::MakeSpan(results_).first(count);
  }

  // Checks the operands' sizes against the op's shape rule, and gives its result's shape.
  absl::Status ResultShape(const Instruction& instruction, ir::Shape& shape);

  // For a program that measures memory, which leaves out its inputs. They must live for their addresses to stay theirs.
  void HoldInputs(std::vector<Value> inputs) { inputs_ = std::move(inputs); }
  bool measures() const { return inputs_.has_value(); }
  const MemoryTally& InputTally();

  // Leaves the results in the block's own slots.
  absl::Status Run(const Block& block);
  absl::Status Run(const Instruction& instruction) {
    absl::Status status = control_.Poll();
    if (ABSL_PREDICT_TRUE(status.ok()))
      status = ABSL_PREDICT_TRUE(profile_ == nullptr) ? instruction.run(*this, instruction) : RunProfiled(instruction);
    if (ABSL_PREDICT_FALSE(!status.ok())) return ir::AtOp(status, *instruction.op);
    Drop(instruction.dead);
    return absl::OkStatus();
  }

 private:
  Tensor& TensorIn(Slot slot) {
    auto* held = std::get_if<Tensor>(&values_[slot.index]);
    return held != nullptr ? *held : values_[slot.index].emplace<Tensor>();
  }
  absl::Status Convey(Slot from, Slot to);
  absl::Status InferResultShape(const Instruction& instruction, ir::Shape& shape);
  absl::Status RunProfiled(const Instruction& instruction);

  std::vector<Scalar> scalars_;
  std::vector<Value> values_;
  std::vector<Tensor> boxes_, results_;
  Tensor scalar_result_;
  // By Instruction::memo.
  std::vector<ShapeMemo> memos_;
  std::optional<std::vector<Value>> inputs_;
  std::optional<MemoryTally> input_tally_;
  Context& context_;
  kernels::RunControl& control_;
  Profile* const profile_ = context_.profile();
  EmitSink emit_;
};

// Each family gives the handler for its ops, and null for others.
Handler ScalarHandler(const ir::Op& op);
Handler ControlHandler(const ir::Op& op);
Handler ArrayHandler(const ir::Op& op);
Handler BudgetHandler(const ir::Op& op);
Handler MovementHandler(const ir::Op& op);
// For the rest, whose instructions have a kernel.
Handler KernelHandler(const ir::Op& op);

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_INSTRUCTION_H_
