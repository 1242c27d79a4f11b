#include "core/runtime/native_loop.h"

#include "absl/container/fixed_array.h"

namespace eddy::runtime {
namespace {

using kernels::Window;

// A heavier loop would hold up the compiler, and in one that is mostly tensor ops there is nothing to gain. The loops
// within either are compiled on their own.
constexpr int64_t kHeaviest = 10'000;
constexpr int kMostActionsPerNativeStep = 3;

// About 5 for an op on scalars. The compiler's time grows with the square of what meets where blocks join.
int64_t Weight(const std::vector<kernels::Step>& steps) {
  int64_t weight = 0;
  for (const kernels::Step& step : steps) {
    const int64_t width = std::ssize(step.in) + std::ssize(step.out) + 4 * std::ssize(step.blocks);
    int64_t elements = 0;
    for (const auto* registers : {&step.in, &step.out}) {
      for (const kernels::Register& r : *registers) elements += r.elements;
    }
    int64_t passes = 1;
    if (step.kind == kernels::Step::Kind::kOp && step.op->kind == ir::OpKind::kFused)
      passes = std::ssize(step.op->regions[0]->ops) / width + 1;
    if (step.kind == kernels::Step::Kind::kOp && step.op->info().rule == ir::TypeRule::kMatMul)
      elements += 3 * step.op->operands[0]->type.shape.back() * std::max(step.out[0].elements, 8);
    weight += 1 + passes * (width + elements / 8) + width * width / 32;
    for (const std::vector<kernels::Step>& block : step.blocks) weight += Weight(block);
  }
  return weight;
}

// Whether the op has no more nodes and operands than `room`. It looks at no more than that.
bool FitsIn(const ir::Op& op, int64_t& room) {
  room -= 1 + std::ssize(op.operands) + std::ssize(op.results);
  return room >= 0 && std::ranges::all_of(op.regions, [&](const ir::Region* region) {
           room -= 1 + std::ssize(region->results);
           return room >= 0 &&
                  std::ranges::all_of(region->ops, [&](const ir::Op* inner) { return FitsIn(*inner, room); });
         });
}

// Without steps if the loop is better left to the interpreter.
Routine BestRoutine(const Instruction& loop) {
  // Writing a routine does not poll, so one that could only be too heavy is not written.
  if (int64_t room = 8 * kHeaviest; !FitsIn(*loop.op, room)) return {};
  Routine best;
  for (const bool holds_tensors : {false, true}) {
    Routine routine = WriteRoutine(loop, holds_tensors);
    if (!routine.steps.empty() && Weight(routine.steps) <= kHeaviest &&
        routine.instructions - routine.native <= kMostActionsPerNativeStep * routine.native &&
        (best.steps.empty() || routine.action_cost < best.action_cost))
      best = std::move(routine);
  }
  return best;
}

// On the first `axes` axes.
Window WindowOn(const Tensor& tensor, int axes) {
  if (tensor.is_immediate()) return {};
  int64_t consecutive = 1;
  for (int axis = tensor.rank() - 1; axis >= axes; consecutive *= tensor.shape[axis--]) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != consecutive) return {};
  }
  const int64_t width = ir::ByteWidth(tensor.dtype);
  Window window = {.data = static_cast<char*>(tensor.buffer.address()) + tensor.offset * width};
  for (int axis = 0; axis < axes; ++axis) {
    window.sizes[axis] = tensor.shape[axis];
    window.strides[axis] = tensor.strides[axis] * width;
  }
  return window;
}

Window WindowOn(const Array::Slots& slots) { return {slots.data, slots.first, {slots.count}, {slots.bytes_each}}; }

// One run of compiled code.
class Host : public kernels::RoutineFrame {
 public:
  Host(Frame& frame, const Routine& routine)
      : RoutineFrame{frame.scalars(), nullptr, nullptr, &frame.stream().control().interrupted(), Act},
        frame_(frame),
        actions_(routine.actions),
        windows_(routine.windows),
        tensors_(routine.tensor_words) {
    tensors = tensors_.data();
    windows = windows_.data();
  }

  absl::Status Run(kernels::RoutineFunction function) { return function(this) ? absl::OkStatus() : status_; }

 private:
  static bool Act(RoutineFrame* frame, int action) {
    Host& host = static_cast<Host&>(*frame);
    absl::Status status = host.Do(host.actions_[action]);
    if (ABSL_PREDICT_TRUE(status.ok())) return true;
    host.status_ = std::move(status);
    return false;
  }

  absl::Status Do(const Action& action) {
    for (const Staged& staged : action.in) EDDY_RETURN_IF_ERROR(ToSlot(staged));
    EDDY_RETURN_IF_ERROR(DoWork(action));
    for (const Staged& staged : action.out) EDDY_RETURN_IF_ERROR(FromSlot(staged));
    frame_.Drop(action.drops);
    return absl::OkStatus();
  }

  absl::Span<char> Bytes(const Staged& staged, const Tensor& tensor) {
    return absl::MakeSpan(reinterpret_cast<char*>(&tensors_[staged.index]), tensor.bytes());
  }

  absl::Status ToSlot(const Staged& staged) {
    Tensor& tensor = frame_.BeginTensor(staged.slot);
    tensor.shape = staged.type->shape;
    EDDY_RETURN_IF_ERROR(frame_.stream().Allocate(tensor));
    return frame_.stream().Write(Bytes(staged, tensor), tensor, 0);
  }

  absl::Status FromSlot(const Staged& staged) {
    const Tensor& tensor = std::get<Tensor>(frame_.value(staged.slot));
    // So that memory safety rests on no proof.
    if (tensor.shape != staged.type->shape) return absl::InternalError("a tensor does not have its static shape");
    if (tensor.IsRowMajor()) return frame_.stream().Read(tensor, 0, Bytes(staged, tensor));
    Tensor copy = tensor;
    EDDY_RETURN_IF_ERROR(CopyToNewBuffer(copy, frame_.stream()));
    return frame_.stream().Read(copy, 0, Bytes(staged, copy));
  }

  absl::Status DoWork(const Action& action) {
    switch (action.kind) {
      case Action::Kind::kMove:
        for (const auto& [from, to] : action.transfers) frame_.Transfer(from, to);
        return absl::OkStatus();
      case Action::Kind::kPoll:
        return frame_.context().Poll();
      case Action::Kind::kRun:
        return frame_.Run(*action.instruction);
      case Action::Kind::kRunAndLook:
        return RunAndLook(*action.instruction, windows_[action.window]);
      case Action::Kind::kRunAndKeep:
        return RunAndKeep(*action.instruction, windows_[action.window]);
      case Action::Kind::kSettle:
        std::get<Array>(frame_.value(action.instruction->in[0])).UseSpare(windows_[action.window].first);
        return absl::OkStatus();
    }
  }

  absl::Status RunAndLook(const Instruction& instruction, Window& window) {
    const int64_t index = frame_.Int(instruction.in[1]);
    EDDY_RETURN_IF_ERROR(frame_.Run(instruction));
    const Value& whole = frame_.value(instruction.in[0]);
    if (const auto* tensor = std::get_if<Tensor>(&whole)) {
      window = WindowOn(*tensor, static_cast<int>(instruction.in.size()) - 1);
    } else if (index >= 0) {
      window = WindowOn(std::get<Array>(whole).FilledNear(index));
    }
    return absl::OkStatus();
  }

  absl::Status RunAndKeep(const Instruction& instruction, Window& window) {
    Value& kept = frame_.value(instruction.in[0]);
    int64_t size = 0;
    if (auto* array = std::get_if<Array>(&kept)) {
      array->UseSpare(window.first);
      size = array->size();
    }
    EDDY_RETURN_IF_ERROR(frame_.Run(instruction));
    frame_.Put(instruction.in[0], std::move(frame_.value(instruction.out[0])));
    // The update has made what it wrote to the value's own.
    auto* array = std::get_if<Array>(&kept);
    window = array == nullptr       ? WindowOn(std::get<Tensor>(kept), static_cast<int>(instruction.in.size()) - 2)
             : array->size() > size ? WindowOn(array->Spare())
                                    : Window();
    return absl::OkStatus();
  }

  Frame& frame_;
  const std::vector<Action>& actions_;
  absl::FixedArray<Window, 16> windows_;
  absl::FixedArray<uint64_t, 256> tensors_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<bool> NativeLoop::TryRun(Frame& frame, const Instruction& loop) {
  const kernels::Tier tier = frame.stream().tier();
  const bool is_hot = trips_.load(std::memory_order_relaxed) >= kTripsBeforeCompiling;
  if (tier == kernels::Tier::kInterpreted || (tier == kernels::Tier::kAutomatic && !is_hot)) return false;
  absl::call_once(requested_, [&] {
    trips_ = kTripsBeforeCompiling;
    routine_ = BestRoutine(loop);
    if (!routine_.steps.empty()) code_ = frame.context().device().Compile(std::exchange(routine_.steps, {}));
    if (code_ == nullptr) routine_ = {};
  });
  if (code_ == nullptr) return false;
  EDDY_ASSIGN_OR_RETURN(const kernels::RoutineFunction function, code_->Find(frame.stream()));
  if (function == nullptr) return false;
  EDDY_RETURN_IF_ERROR(Host(frame, routine_).Run(function));
  return true;
}

}  // namespace eddy::runtime
