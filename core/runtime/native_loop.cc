#include "core/runtime/native_loop.h"

#include "absl/container/fixed_array.h"

namespace eddy::runtime {
namespace {

using kernels::Window;

// A heavier loop would hold up the compiler, and in one that is mostly tensor ops there is nothing to gain. The loops
// within either are compiled on their own.
constexpr int64_t kHeaviest = 10'000;
constexpr int kMostActionsPerNativeStep = 3;

// About 5 for an op. The compiler's time grows with the square of what meets where blocks join.
int64_t Weight(const std::vector<kernels::Step>& steps) {
  int64_t weight = 0;
  for (const kernels::Step& step : steps) {
    const int64_t width = std::ssize(step.in) + std::ssize(step.out) + 4 * std::ssize(step.blocks);
    weight += 1 + width + width * width / 32;
    for (const std::vector<kernels::Step>& block : step.blocks) weight += Weight(block);
  }
  return weight;
}

Window WindowOn(const Tensor& tensor) {
  if (tensor.is_immediate()) return {};
  const int64_t width = ir::ByteWidth(tensor.dtype);
  Window window = {.data = static_cast<char*>(tensor.buffer.address()) + tensor.offset * width};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    window.sizes[axis] = tensor.shape[axis];
    window.strides[axis] = tensor.strides[axis] * width;
  }
  return window;
}

Window WindowOn(absl::Span<const Scalar> scalars, int64_t first) {
  return {reinterpret_cast<char*>(const_cast<Scalar*>(scalars.data())), first, {std::ssize(scalars)}, {sizeof(Scalar)}};
}

// One run of compiled code.
class Host : public kernels::RoutineFrame {
 public:
  Host(Frame& frame, const Routine& routine)
      : RoutineFrame{frame.scalars(), nullptr, &frame.stream().control().interrupted(), Act},
        frame_(frame),
        actions_(routine.actions),
        windows_(routine.windows) {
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
    switch (action.kind) {
      case Action::Kind::kMove:
        for (const auto& [from, to] : action.transfers) frame_.Transfer(from, to);
        frame_.Drop(action.drops);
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
        std::get<Array>(frame_.value(action.instruction->in[0])).UseSpareScalars(windows_[action.window].first);
        return absl::OkStatus();
    }
  }

  absl::Status RunAndLook(const Instruction& instruction, Window& window) {
    const int64_t index = frame_.Int(instruction.in[1]);
    EDDY_RETURN_IF_ERROR(frame_.Run(instruction));
    const Value& whole = frame_.value(instruction.in[0]);
    if (const auto* tensor = std::get_if<Tensor>(&whole)) {
      window = WindowOn(*tensor);
    } else if (index >= 0) {
      int64_t first = 0;
      const absl::Span<const Scalar> scalars = std::get<Array>(whole).ScalarsNear(index, first);
      window = WindowOn(scalars, first);
    }
    return absl::OkStatus();
  }

  absl::Status RunAndKeep(const Instruction& instruction, Window& window) {
    Value& kept = frame_.value(instruction.in[0]);
    int64_t size = 0;
    if (auto* array = std::get_if<Array>(&kept)) {
      array->UseSpareScalars(window.first);
      size = array->size();
    }
    EDDY_RETURN_IF_ERROR(frame_.Run(instruction));
    frame_.Put(instruction.in[0], std::move(frame_.value(instruction.out[0])));
    // The update has made what it wrote to the value's own.
    auto* array = std::get_if<Array>(&kept);
    window = array == nullptr       ? WindowOn(std::get<Tensor>(kept))
             : array->size() > size ? WindowOn(array->SpareScalars(), 0)
                                    : Window();
    return absl::OkStatus();
  }

  Frame& frame_;
  const std::vector<Action>& actions_;
  absl::FixedArray<Window, 16> windows_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<bool> NativeLoop::TryRun(Frame& frame, const Instruction& loop) {
  const kernels::Tier tier = frame.stream().tier();
  const bool is_hot = trips_.load(std::memory_order_relaxed) >= kTripsBeforeCompiling;
  if (tier == kernels::Tier::kInterpreted || (tier == kernels::Tier::kAutomatic && !is_hot)) return false;
  absl::call_once(requested_, [&] {
    trips_ = kTripsBeforeCompiling;
    Routine routine = WriteRoutine(loop);
    if (Weight(routine.steps) > kHeaviest ||
        routine.instructions - routine.native > kMostActionsPerNativeStep * routine.native)
      return;
    code_ = frame.context().device().Compile(std::exchange(routine.steps, {}));
    routine_ = std::move(routine);
  });
  if (code_ == nullptr) return false;
  EDDY_ASSIGN_OR_RETURN(const kernels::RoutineFunction function, code_->Find(frame.stream()));
  if (function == nullptr) return false;
  EDDY_RETURN_IF_ERROR(Host(frame, routine_).Run(function));
  return true;
}

}  // namespace eddy::runtime
