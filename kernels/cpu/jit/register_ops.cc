#include "kernels/cpu/jit/register_ops.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "kernels/small_tensor.h"

namespace eddy::kernels::cpu {
namespace {

using ir::Attr;
using ir::DType;
using ir::Op;
using Operands = std::vector<Operand>;
using enum ir::OpKind;

constexpr int64_t kScratchBytesEach = kMostSmallElements * sizeof(int64_t);

Operand Int(int64_t value) { return {absl::StrCat(value), DType::kI64}; }
int Lanes(const ir::Value* value) { return static_cast<int>(ir::ElementCount(value->type.shape)); }
Positions Range(int64_t first, int64_t count) { return PositionsOf({count}, {1}, first); }

// LLVM would write code for each element, and be slow to compile it.
bool IsDoneLaneByLane(const Op& op) {
  const DType from = op.operands[0]->type.dtype, to = op.result()->type.dtype;
  return op.kind == kFloorDivide || op.kind == kRemainder ||
         (op.kind == kCast && ir::IsFloat(from) && !ir::IsFloat(to) && to != DType::kBool);
}

class OpWriter {
 public:
  OpWriter(Emitter& e, const Precompiled& precompiled, const Op& op, const Operands& in, const std::string& failed)
      : e_(e), precompiled_(precompiled), op_(op), in_(in), failed_(failed) {}

  Operands Write() {
    if (op_.kind == kFused) return Fused();
    if (op_.info().rule == ir::TypeRule::kElementwise || op_.kind == kAccumulate) return {Elementwise()};
    switch (op_.kind) {
      case kReshape:
      case kStopGradient:
        return {in_[0]};
      case kTranspose:
        return {Transpose()};
      case kBroadcast:
        return {Broadcast()};
      case kConcat:
        return {Concat()};
      case kSlice:
      case kGather:
        return {Read(Locate(1, result_shape()))};
      case kSliceUpdate:
      case kSliceAdd:
      case kScatter:
      case kScatterAdd:
        return {Update(Locate(2, shape(1)), op_.kind == kSliceAdd || op_.kind == kScatterAdd)};
      case kMatMul:
        return {Product()};
      case kMatMulAdd:
        return {e_.Add(Product(), in_[2])};
      default:
        return {Reduce()};
    }
  }

 private:
  // Some elements of the first operand. If `shift` is not empty, they lie that many further on.
  struct Part {
    Positions positions;
    std::string shift;
  };

  const ir::Shape& shape(int operand) const { return op_.operands[operand]->type.shape; }
  const ir::Shape& result_shape() const { return op_.result()->type.shape; }
  Operand Binary(ir::OpKind kind, const Operand& a, const Operand& b) { return e_.Apply({.kind = kind}, {a, b}); }

  Operand Elementwise() {
    const int lanes = Lanes(op_.result());
    if (IsInlined(op_) && !IsDoneLaneByLane(op_)) {
      Operands vectors;
      for (const Operand& operand : in_) vectors.push_back(e_.Splat(operand, lanes));
      return e_.Apply(op_, vectors);
    }
    for (size_t i = 0; i < in_.size(); ++i) {
      const std::string data = e_.Offset("%scratch", kScratchBytesEach * (i + 1));
      e_.Store(in_[i], data);
      e_.Line("store ptr ", data, ", ptr ", e_.Offset("%rows", 2 * sizeof(void*) * i));
      e_.Store({in_[i].lanes == 1 ? "1" : "0", DType::kU8}, e_.Offset("%rows", (2 * i + 1) * sizeof(void*)));
    }
    const std::string accepted = e_.Let("call zeroext i1 inttoptr (i64 ", precompiled_.row(op_),
                                        " to ptr)(ptr %rows, ptr %scratch, i64 ", lanes, ")");
    if (!ir::IsFloat(in_[0].dtype)) e_.Require({accepted, DType::kBool}, failed_);
    return e_.Load("%scratch", op_.result()->type.dtype, lanes);
  }

  Operands Fused() {
    const ir::Region& region = *op_.regions[0];
    absl::flat_hash_map<const ir::Value*, Operand> known;
    const auto find = [&](const ir::Values& values) {
      Operands found;
      for (const ir::Value* value : values) found.push_back(known.at(value));
      return found;
    };
    for (size_t i = 0; i < in_.size(); ++i) known[region.arguments[i]] = in_[i];
    for (const Op* op : region.ops)
      known.emplace(op->result(), WriteRegisterOp(e_, precompiled_, *op, find(op->operands), failed_)[0]);
    return find(region.results);
  }

  Operand Transpose() {
    const ir::Ints own = RowMajorStrides(shape(0));
    ir::Ints strides;
    for (int64_t axis : op_.List(Attr::kPermutation)) strides.push_back(own[axis]);
    return e_.Pick(in_[0], PositionsOf(result_shape(), strides));
  }

  Operand Broadcast() {
    ir::Ints strides = RowMajorStrides(shape(0));
    for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= shape(0)[axis] > 1;
    strides.insert(strides.begin(), result_shape().size() - strides.size(), 0);
    return e_.Pick(in_[0], PositionsOf(result_shape(), strides));
  }

  Operand Concat() {
    const ir::Ints strides = RowMajorStrides(result_shape());
    Operand whole = Number({"", in_[0].dtype, Lanes(op_.result())}, 0);
    int64_t start = 0;
    for (int i = 0; i < std::ssize(in_); start += shape(i++)[op_.axis()])
      whole = e_.Replace(whole, PositionsOf(shape(i), strides, start * strides[op_.axis()]), in_[i]);
    return whole;
  }

  // The op's slice, which has this shape, or what its indices pick. They begin at the operand `first`.
  Part Locate(int first, const ir::Shape& part_shape) {
    const bool sliced = op_.info().rule == ir::TypeRule::kSlice || op_.info().rule == ir::TypeRule::kSliceUpdate;
    const int count = static_cast<int>(sliced ? op_.List(Attr::kAxes).size() : in_.size() - first);
    ir::Shape sizes = sliced ? part_shape : shape(0);
    ir::Ints strides = RowMajorStrides(shape(0));
    int64_t offset = 0;
    Operand shift = Int(0);
    bool shifts = false;
    for (int i = 0; i < count; ++i) {
      const int64_t axis = sliced ? op_.List(Attr::kAxes)[i] : op_.axis() + i, length = shape(0)[axis];
      if (!sliced) sizes[axis] = 1;
      const int64_t step = sizes[axis] == 1 ? 0 : std::clamp(op_.List(Attr::kSteps)[i], -length, length);
      // So many starts are in range, from this one on.
      const int64_t starts = length - (sizes[axis] - 1) * std::abs(step);
      const int64_t least = std::max<int64_t>(-(sizes[axis] - 1) * step, 0);
      const ir::Literal* constant = ir::ScalarConstant(op_.operands[first + i]);
      int64_t start = constant == nullptr ? -1 : constant->IntAt(0) + (constant->IntAt(0) < 0 ? length : 0);
      if (start < least || start >= least + starts) {
        start = least;
        shift = e_.MultiplyAdd(Within(in_[first + i], length, least, starts), Int(strides[axis]), shift, false);
        shifts = true;
      }
      offset += start * strides[axis];
      strides[axis] *= step;
    }
    return {PositionsOf(sizes, strides, offset), shifts ? shift.name : ""};
  }

  // How far a position, which counts from the end if it is negative, is past `least`. That must be below `count`.
  Operand Within(const Operand& position, int64_t length, int64_t least, int64_t count) {
    Operand past = e_.Add(position, e_.Select(e_.Compare(position, "lt", Int(0)), Int(length - least), Int(-least)));
    e_.Require({e_.Let("icmp ult ", Typed(past), ", ", count), DType::kBool}, failed_);
    return past;
  }

  // Puts the first operand in memory, and returns the address that the part's positions count from.
  std::string Spill(const Part& part) {
    e_.Store(in_[0], "%scratch");
    return e_.Let("getelementptr ", TypeName(in_[0].dtype, 1, true), ", ptr %scratch, i64 ", part.shift);
  }
  Operand LoadSpan(const Part& part, const std::string& address) {
    return e_.Load(address, in_[0].dtype, static_cast<int>(std::ranges::max(part.positions)) + 1);
  }

  Operand Read(const Part& part) {
    return e_.Pick(part.shift.empty() ? in_[0] : LoadSpan(part, Spill(part)), part.positions);
  }

  Operand Update(const Part& part, bool adds) {
    const auto updated = [&](const Operand& x) {
      return e_.Replace(x, part.positions, adds ? e_.Add(e_.Pick(x, part.positions), in_[1]) : in_[1]);
    };
    if (part.shift.empty()) return updated(in_[0]);
    const std::string address = Spill(part);
    e_.Store(updated(LoadSpan(part, address)), address);
    return e_.Load("%scratch", in_[0].dtype, in_[0].lanes);
  }

  Operand Product() {
    const size_t rank = result_shape().size();
    ir::Ints a = RowMajorStrides(shape(0)), b = RowMajorStrides(shape(1));
    a[rank - 1] = b[rank - 2] = 0;
    Operand sum = Number({"", in_[0].dtype, Lanes(op_.result())}, 0);
    for (int64_t term = 0; term < shape(0).back(); ++term) {
      const Operand left = e_.Pick(in_[0], PositionsOf(result_shape(), a, term));
      const Operand right = e_.Pick(in_[1], PositionsOf(result_shape(), b, term * shape(1).back()));
      sum = e_.MultiplyAdd(left, right, sum, precompiled_.fuses_terms);
    }
    return sum;
  }

  Operand Reduce() {
    const int64_t columns = Lanes(op_.result());
    const uint64_t axes = ReducedAxes(op_, shape(0), result_shape());
    Operand x = e_.Pick(in_[0], RowsToReduce(shape(0), RowMajorStrides(shape(0)), axes));
    for (int64_t rows = x.lanes / columns; rows > 1; rows -= rows / 2) {
      const int64_t combined = rows / 2 * columns, kept = rows * columns - combined;
      const Operand first = e_.Pick(x, Range(0, combined)), last = e_.Pick(x, Range(kept, combined));
      const Operand pairs = Binary(CombineOf(op_.kind), first, last);
      x = kept == combined ? pairs : e_.Replace(e_.Pick(x, Range(0, kept)), Range(0, combined), pairs);
    }
    return x;
  }

  Emitter& e_;
  const Precompiled& precompiled_;
  const Op& op_;
  const Operands& in_;
  const std::string& failed_;
};

}  // namespace

Operands WriteRegisterOp(Emitter& e, const Precompiled& precompiled, const Op& op, const Operands& in,
                         const std::string& failed) {
  return OpWriter(e, precompiled, op, in, failed).Write();
}

}  // namespace eddy::kernels::cpu
