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

// Where a value lives. Scalars have registers of their own, on the host.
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
  std::unique_ptr<kernels::Kernel> kernel;
  // The op that the kernel was resolved for, where that is not `op`.
  std::unique_ptr<ir::Op> kernel_op;
  std::unique_ptr<Tensor> constant;
  std::vector<Block> blocks;
  // Of a loop: the arguments of both its regions.
  Slots state;
  std::shared_ptr<NativeLoop> native;
};

// Receives each `emit`. Its error ends the run.
using EmitSink = absl::FunctionRef<absl::Status(std::string_view name, Value value)>;

class Frame {
 public:
  Frame(std::vector<Scalar> scalars, int value_count, int most_operands, Context& context, EmitSink emit)
      : scalars_(std::move(scalars)),
        values_(value_count),
        boxes_(most_operands),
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
  void Drop(absl::Span<const int> indices) {
    for (int index : indices) values_[index].emplace<std::monostate>();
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
    return slot.last ? std::move(values_[slot.index]) : values_[slot.index];
  }
  Tensor TakeTensor(Slot slot) { return std::get<Tensor>(Take(slot)); }
  Array TakeArray(Slot slot) { return std::get<Array>(Take(slot)); }

  void Put(Slot slot, Value value) {
    if (slot.scalar) {
      scalar(slot) = std::get<Tensor>(value).immediate;
    } else {
      values_[slot.index] = std::move(value);
    }
  }
  // For a tensor that may have rank 0 and a buffer.
  absl::Status PutTensor(Slot slot, Tensor&& tensor) {
    if (!slot.scalar) {
      values_[slot.index] = std::move(tensor);
      return absl::OkStatus();
    }
    EDDY_RETURN_IF_ERROR(Settle(tensor, stream()));
    scalar(slot) = tensor.immediate;
    return absl::OkStatus();
  }

  void Transfer(Slot from, Slot to) {
    if (from.scalar) {
      scalar(to) = scalar(from);
    } else if (from.last) {
      values_[to.index] = std::move(values_[from.index]);
    } else {
      values_[to.index] = values_[from.index];
    }
  }

  // Checks the operands' sizes against the op's shape rule, and gives its result's shape.
  absl::Status ResultShape(const Instruction& instruction, ir::Shape& shape);

  // For a program that measures memory, which leaves out its inputs. They must live for their addresses to stay theirs.
  void HoldInputs(std::vector<Value> inputs) { inputs_ = std::move(inputs); }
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
  absl::Status RunProfiled(const Instruction& instruction);

  std::vector<Scalar> scalars_;
  std::vector<Value> values_;
  std::vector<Tensor> boxes_;
  std::vector<Value> inputs_;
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
