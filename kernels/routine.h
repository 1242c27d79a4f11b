// A loop as a device compiles it: what it can do in registers, and where it calls back the interpreter.
#ifndef EDDY_KERNELS_ROUTINE_H_
#define EDDY_KERNELS_ROUTINE_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/ir/program.h"
#include "kernels/tensor.h"

namespace eddy::kernels {

// Whether a tensor of this type can be kept in a Register.
bool FitsRegister(const ir::Type& type);
// Whether a Step can do an op on scalars and such tensors. Its shapes then pass its shape rule.
bool RunsInRegisters(const ir::Op& op);

// One of the interpreter's scalars, or a small tensor in row-major order.
struct Register {
  // Where actions find it: in the frame's `registers`, or for a tensor in its `tensors`.
  int index;
  ir::DType dtype;
  // Set for a scalar that never changes.
  const ir::Literal* constant = nullptr;
  // 0 for a scalar.
  int elements = 0;
};

// Elements in host memory that compiled code may touch itself: part of a tensor, or of a packed array. Each is a
// scalar, or a small tensor in row-major order. Whenever a position is outside the window, the step's action does the
// work instead, and may move it. One that is zeros is empty.
struct Window {
  static constexpr int kMaxRank = 4;

  char* data;
  // The position on the first axis that `data` stands for; for appending, how many elements have been written.
  int64_t first;
  int64_t sizes[kMaxRank];
  // In bytes.
  int64_t strides[kMaxRank];
};

// Each step that has an action can be done by calling that, with the `in` registers stored before and the `out`
// registers loaded after. That is also how every error is raised.
struct Step {
  enum class Kind {
    kAction,
    // `op` on scalars, or one that RunsInRegisters, with `in` as its operands.
    kOp,
    // From `in` to `out`, all at once.
    kMove,
    // `op` is an `if` or a `switch` on in[0], with a block for each region. The action is for an index out of range.
    kBranch,
    // Runs blocks[0], and while in[0] then holds, blocks[1]. The action is for when the run is interrupted.
    kLoop,
    kEmptyWindow,
    // out[0] is the element at the positions `in`.
    kLoad,
    // in[0] replaces, or is added to, the element at the other positions of `in`.
    kStore,
    kAddTo,
    // Writes in[0] as the next element. If there is an in[1] it must not be negative, and out[0] is set to it.
    kAppend,
  };

  Kind kind;
  const ir::Op* op = nullptr;
  std::vector<Register> in, out;
  int action = -1;
  int window = -1;
  std::vector<std::vector<Step>> blocks;
};

// What a compiled routine is called with.
struct RoutineFrame {
  Scalar* registers;
  uint64_t* tensors;
  Window* windows;
  const std::atomic<bool>* interrupted;
  // Returns false if the run is to end.
  bool (*act)(RoutineFrame* frame, int action);
};

// Returns false as soon as an action does. Registers are stored only for actions.
using RoutineFunction = bool (*)(RoutineFrame* frame);

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_ROUTINE_H_
