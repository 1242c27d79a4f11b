// A loop as one function. Each register is a stack slot, which the optimiser turns into values.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernels/cpu/jit/emitter.h"
#include "kernels/cpu/jit/register_ops.h"
#include "kernels/cpu/jit/source.h"

namespace eddy::kernels::cpu {
namespace {

using ir::DType;
using Kind = Step::Kind;

Operand Int(std::string name) { return {std::move(name), DType::kI64}; }
int Lanes(const Register& r) { return std::max(r.elements, 1); }

class RoutineWriter {
 public:
  explicit RoutineWriter(const Precompiled& precompiled) : precompiled_(precompiled) {}

  std::string Write(absl::Span<const Step> steps) && {
    e_.Line("define zeroext i1 @f0(ptr %frame)", kFunctionAttributes, " {\nentry:\n", kRegisterOpsScratch);
    const auto field = [&](size_t offset) { return e_.Let("load ptr, ptr ", e_.Offset("%frame", offset)); };
    registers_ = field(offsetof(RoutineFrame, registers));
    tensors_ = field(offsetof(RoutineFrame, tensors));
    windows_ = field(offsetof(RoutineFrame, windows));
    interrupted_ = field(offsetof(RoutineFrame, interrupted));
    act_ = field(offsetof(RoutineFrame, act));
    Declare(steps);
    WriteSteps(steps);
    e_.Line("ret i1 true\nfailed:\nret i1 false\n}\n!0 = ", kLikely);
    return e_.text();
  }

 private:
  // Each scalar starts as the interpreter's, which matters for those that are set outside the loop.
  void Declare(absl::Span<const Step> steps) {
    for (const Step& step : steps) {
      for (const std::vector<Register>* some : {&step.in, &step.out}) {
        for (const Register& r : *some) {
          if (slots_.contains(Key(r))) continue;
          slots_[Key(r)] = e_.Let("alloca ", TypeName(r.dtype, Lanes(r)));
          if (r.elements == 0) Fetch(r);
        }
      }
      for (const std::vector<Step>& block : step.blocks) Declare(block);
    }
  }

  static std::pair<int, bool> Key(const Register& r) { return {r.index, r.elements > 0}; }
  std::string Shared(const Register& r) {
    return e_.Offset(r.elements > 0 ? tensors_ : registers_, sizeof(Scalar) * r.index);
  }
  // A scalar takes a whole word there, as it does in an array.
  void Store(const Register& r, const std::string& address) {
    e_.Store(r.elements > 0 ? Get(r) : Int(e_.ToBits(Get(r))), address);
  }
  void Fetch(const Register& r) { Set(r, e_.Load(Shared(r), r.dtype, Lanes(r))); }
  void Set(const Register& r, const Operand& value) { e_.Line("store ", Typed(value), ", ptr ", slots_.at(Key(r))); }
  Operand Get(const Register& r) {
    if (r.constant == nullptr)
      return {e_.Let("load ", TypeName(r.dtype, Lanes(r)), ", ptr ", slots_.at(Key(r))), r.dtype, Lanes(r)};
    int64_t bits = 0;
    std::memcpy(&bits, r.constant->bytes().data(), r.constant->bytes().size());
    return e_.FromBits(absl::StrCat(bits), r.dtype);
  }
  std::vector<Operand> GetAll(const std::vector<Register>& registers) {
    std::vector<Operand> values;
    for (const Register& r : registers) values.push_back(Get(r));
    return values;
  }

  void Act(int action, const std::vector<Register>& in, const std::vector<Register>& out) {
    for (const Register& r : in) {
      if (r.constant == nullptr) Store(r, Shared(r));
    }
    e_.Require({e_.Let("call zeroext i1 ", act_, "(ptr %frame, i32 ", action, ")"), DType::kBool}, "failed");
    for (const Register& r : out) Fetch(r);
  }

  // `quick` writes the usual case, and leaves for the label that it is given where the step's action must do the work.
  template <typename Quick>
  void QuickOrAct(const Step& step, Quick quick) {
    const std::string slow = e_.NewLabel(), done = e_.NewLabel();
    quick(slow);
    e_.Line("br label %", done, "\n", slow, ":");
    Act(step.action, step.in, step.out);
    e_.Line("br label %", done, "\n", done, ":");
  }

  void WriteSteps(absl::Span<const Step> steps) {
    for (const Step& step : steps) WriteStep(step);
  }

  void WriteStep(const Step& step) {
    switch (step.kind) {
      case Kind::kAction:
        return Act(step.action, step.in, step.out);
      case Kind::kOp:
        return WriteOp(step);
      case Kind::kMove: {
        const std::vector<Operand> values = GetAll(step.in);
        for (size_t i = 0; i < values.size(); ++i) Set(step.out[i], values[i]);
        return;
      }
      case Kind::kBranch:
        return WriteBranch(step);
      case Kind::kLoop:
        return WriteLoop(step);
      case Kind::kEmptyWindow:
        for (size_t offset : {offsetof(Window, first), offsetof(Window, sizes)})
          e_.Line("store i64 0, ptr ", Field(step, offset));
        return;
      case Kind::kLoad:
        return QuickOrAct(step, [&](const std::string& slow) {
          Set(step.out[0], e_.Load(Element(step, 0, slow), step.out[0].dtype, Lanes(step.out[0])));
        });
      case Kind::kStore:
      case Kind::kAddTo:
        return WriteUpdate(step);
      case Kind::kAppend:
        return QuickOrAct(step, [&](const std::string& slow) { WriteAppend(step, slow); });
    }
  }

  void WriteOp(const Step& step) {
    const bool is_scalar = std::ranges::none_of(step.in, &Register::elements) && step.op->results.size() == 1 &&
                           step.op->result()->type.is_scalar();
    if ((is_scalar && IsInlined(*step.op)) || !RunsInRegisters(*step.op)) return WriteScalarOp(step);
    const std::string fails = e_.NewLabel(), done = e_.NewLabel();
    const std::vector<Operand> out = WriteRegisterOp(e_, precompiled_, *step.op, GetAll(step.in), fails);
    for (size_t i = 0; i < out.size(); ++i) Set(step.out[i], out[i]);
    e_.Line("br label %", done, "\n", fails, ":");
    Act(step.action, step.in, {});
    e_.Line("br label %failed\n", done, ":");
  }

  void WriteScalarOp(const Step& step) {
    using enum ir::OpKind;
    const ir::OpKind kind = step.op->kind;
    if (kind == kStopGradient) return Set(step.out[0], Get(step.in[0]));
    if (kind != kCheck && kind != kBroadcastSize && !IsInlined(*step.op)) return Act(step.action, step.in, step.out);
    const std::vector<Operand> in = GetAll(step.in);
    QuickOrAct(step, [&](const std::string& slow) {
      if (kind == kCheck) return e_.Require(in[0], slow);
      if (kind == kBroadcastSize) {
        e_.Require(e_.Compare(in[0], "eq", in[1]), slow);
        e_.Require(e_.Compare(in[0], "ge", Int("0")), slow);
        return Set(step.out[0], in[0]);
      }
      if (kind == kFloorDivide || kind == kRemainder) e_.Require(e_.Compare(in[1], "ne", Int("0")), slow);
      Set(step.out[0], e_.Apply(*step.op, in));
    });
  }

  void WriteBranch(const Step& step) {
    const int64_t count = std::ssize(step.blocks);
    std::vector<std::string> labels;
    for (int64_t i = 0; i < count; ++i) labels.push_back(e_.NewLabel());
    const std::string done = e_.NewLabel();
    const Operand selector = Get(step.in[0]);
    if (step.op->kind == ir::OpKind::kIf) {
      e_.Line("br ", Typed(selector), ", label %", labels[0], ", label %", labels[1]);
    } else {
      const std::string out_of_range = e_.NewLabel();
      e_.Line("switch ", Typed(selector), ", label %", out_of_range, " [");
      for (int64_t i = -count; i < count; ++i) e_.Line("i64 ", i, ", label %", labels[i < 0 ? i + count : i]);
      e_.Line("]\n", out_of_range, ":");
      Act(step.action, step.in, {});
      e_.Line("br label %failed");
    }
    for (int64_t i = 0; i < count; ++i) {
      e_.Line(labels[i], ":");
      WriteSteps(step.blocks[i]);
      e_.Line("br label %", done);
    }
    e_.Line(done, ":");
  }

  void WriteLoop(const Step& step) {
    const std::string trip = e_.NewLabel(), done = e_.NewLabel();
    e_.Line("br label %", trip, "\n", trip, ":");
    QuickOrAct({.action = step.action}, [&](const std::string& slow) {
      const Operand flag = {e_.Let("load atomic i8, ptr ", interrupted_, " monotonic, align 1"), DType::kU8};
      e_.Require(e_.Compare(flag, "eq", Number(flag, 0)), slow);
    });
    WriteSteps(step.blocks[0]);
    e_.Require(Get(step.in[0]), done);
    WriteSteps(step.blocks[1]);
    e_.Line("br label %", trip, "\n", done, ":");
  }

  std::string Field(const Step& step, size_t offset) {
    return e_.Offset(windows_, sizeof(Window) * step.window + offset);
  }
  std::string Read(const Step& step, size_t offset, size_t axis = 0) {
    return e_.Let("load i64, ptr ", Field(step, offset + sizeof(int64_t) * axis));
  }
  std::string Data(const Step& step) { return e_.Let("load ptr, ptr ", Field(step, offsetof(Window, data))); }
  void RequireBelow(const std::string& position, const std::string& size, const std::string& otherwise) {
    e_.Require({e_.Let("icmp ult i64 ", position, ", ", size), DType::kBool}, otherwise);
  }

  // The address for the positions from in[first] on. A negative one is outside the window.
  std::string Element(const Step& step, size_t first, const std::string& outside) {
    std::string address = Data(step);
    for (size_t axis = 0; first + axis < step.in.size(); ++axis) {
      std::string position = Get(step.in[first + axis]).name;
      if (axis == 0) position = e_.Let("sub i64 ", position, ", ", Read(step, offsetof(Window, first)));
      RequireBelow(position, Read(step, offsetof(Window, sizes), axis), outside);
      address = e_.Offset(address, e_.Let("mul i64 ", position, ", ", Read(step, offsetof(Window, strides), axis)));
    }
    return address;
  }

  void WriteUpdate(const Step& step) {
    if (ir::IsHalf(step.in[0].dtype)) return Act(step.action, step.in, step.out);
    QuickOrAct(step, [&](const std::string& slow) {
      const std::string address = Element(step, 1, slow);
      const Operand value = Get(step.in[0]);
      e_.Store(step.kind == Kind::kStore ? value : e_.Add(e_.Load(address, value.dtype, value.lanes), value), address);
    });
  }

  void WriteAppend(const Step& step, const std::string& slow) {
    const std::string written = Read(step, offsetof(Window, first));
    RequireBelow(written, Read(step, offsetof(Window, sizes)), slow);
    if (step.in.size() > 1) {
      const Operand room = Get(step.in[1]);
      e_.Require(e_.Compare(room, "ge", Int("0")), slow);
      Set(step.out[0], room);
    }
    const std::string bytes = e_.Let("mul i64 ", written, ", ", Read(step, offsetof(Window, strides)));
    Store(step.in[0], e_.Offset(Data(step), bytes));
    const Operand next = e_.Add(Int(written), Int("1"));
    e_.Store(next, Field(step, offsetof(Window, first)));
  }

  const Precompiled& precompiled_;
  Emitter e_;
  std::string registers_, tensors_, windows_, interrupted_, act_;
  absl::flat_hash_map<std::pair<int, bool>, std::string> slots_;
};

}  // namespace

Source RoutineSource(absl::Span<const Step> steps, const Precompiled& precompiled) {
  return {RoutineWriter(precompiled).Write(steps), /*optimize=*/true};
}

}  // namespace eddy::kernels::cpu
