#include "core/ir/op_check.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "core/ir/error.h"

namespace eddy::ir {
namespace {

// Bounds windows, strides, dilations, padding and groups, so that arithmetic on them cannot overflow.
constexpr int64_t kMaxSetting = int64_t{1} << 30;

template <typename... Parts>
absl::Status Require(bool holds, const Parts&... parts) {
  return holds ? absl::OkStatus() : Error(Reason::kInvalidProgram, parts...);
}

absl::Status CheckOperandCount(const Op& op) {
  const std::vector<OperandInfo>& groups = op.info().operands;
  const int64_t variadic = std::ranges::count(groups, true, &OperandInfo::variadic);
  const int64_t single = std::ssize(groups) - variadic;
  const int64_t count = std::ssize(op.operands);
  if (variadic == 0) return Require(count == single, "takes ", single, " operands, but has ", count);
  EDDY_RETURN_IF_ERROR(Require(count >= single, "takes at least ", single, " operands, but has ", count));
  return Require((count - single) % variadic == 0, "takes as many ", groups[single].name, " as ", groups.back().name);
}

absl::Status CheckAttributes(Op& op) {
  const std::vector<AttrUse>& uses = op.info().attributes;
  for (const auto& [attr, value] : op.attributes) {
    const AttrInfo& info = Info(attr);
    EDDY_RETURN_IF_ERROR(Require(std::ranges::count(uses, attr, &AttrUse::attr) > 0, "has no attribute ", info.name));
    constexpr std::string_view kKinds[] = {"an integer", "a bool",  "a list of integers",
                                           "a string",   "a dtype", "a tensor"};
    const size_t kind = static_cast<size_t>(info.kind);
    EDDY_RETURN_IF_ERROR(Require(value.index() == kind, "the attribute ", info.name, " must be ", kKinds[kind]));
  }
  for (const AttrUse& use : uses) {
    if (op.Find(use.attr) != nullptr) continue;
    const AttrInfo& info = Info(use.attr);
    EDDY_RETURN_IF_ERROR(Require(!use.required, "needs the attribute ", info.name));
    if (info.kind == AttrKind::kBool) op.Set(use.attr, false);
    if (info.kind == AttrKind::kInt) op.Set(use.attr, int64_t{1});
  }
  return absl::OkStatus();
}

absl::Status CheckOperand(const Op& op, int index, DType dtype) {
  Pace();
  const OperandInfo& info = op.OperandInfoAt(index);
  const Type& type = op.operands[index]->type;
  const auto require = [&](bool holds, const auto&... wanted) {
    return holds ? absl::OkStatus()
                 : Require(false, "the operand ", info.name, " must be ", wanted..., ", but is ", ToString(type));
  };
  switch (info.kind) {
    case OperandKind::kData:
      return require(type.is_tensor() && type.dtype == dtype, "a tensor of ", Name(dtype));
    case OperandKind::kMask:
      return require(type.is_tensor() && type.dtype == DType::kBool, "a tensor of bool");
    case OperandKind::kIndex:
      return require(type.is_tensor() && type.dtype == DType::kI64, "a tensor of i64");
    case OperandKind::kOffset:
    case OperandKind::kSize:
      return require(type.is_scalar() && type.dtype == DType::kI64, "i64[]");
    case OperandKind::kArray:
      return require(type.is_array(), "an array");
    case OperandKind::kElement: {
      const Type element = op.operands[0]->type.Element();
      return type.SameKind(element) ? absl::OkStatus() : require(false, ToString(element));
    }
    case OperandKind::kAny:
      return absl::OkStatus();
  }
}

// The constraints that belong to one type rule.
class RuleCheck {
 public:
  explicit RuleCheck(Op& op) : op_(op), sizes_(std::ssize(op.SizeOperands())) {}

  absl::Status Run() {
    if (op_.Find(Attr::kAxis) != nullptr) {
      EDDY_RETURN_IF_ERROR(Require(count() > 0, "takes at least one operand"));
      int64_t axis = op_.Int(Attr::kAxis);
      EDDY_RETURN_IF_ERROR(NormalizeAxis(axis));
      op_.Set(Attr::kAxis, axis);
    }
    if (op_.Find(Attr::kCounts) != nullptr) return Counts();
    if (op_.kind == OpKind::kKeepIf || op_.kind == OpKind::kDropout) return Rank(1, 0);
    if (op_.kind == OpKind::kSegmentIds) return Rank(0, 1);
    switch (op_.info().rule) {
      case TypeRule::kSegment:
        EDDY_RETURN_IF_ERROR(Require(rank(0) > 0, "the values must have rank 1 or more"));
        return Rank(1, 1);
      case TypeRule::kAttention:
        return Attention();
      case TypeRule::kReduce:
        return Reduce();
      case TypeRule::kSumTo:
        return Require(sizes_ <= rank(0), "cannot sum rank ", rank(0), " to rank ", sizes_);
      case TypeRule::kBroadcast:
        return Require(sizes_ >= rank(0), "cannot broadcast rank ", rank(0), " to rank ", sizes_);
      case TypeRule::kTakeAlongAxis:
        return SameRank(1);
      case TypeRule::kMatMul:
        return Require(rank(0) > 0 && rank(1) > 0, "the operands must have rank 1 or more");
      case TypeRule::kTranspose:
        EDDY_RETURN_IF_ERROR(Length(Attr::kPermutation, rank(0)));
        return NormalizeAxes(Attr::kPermutation);
      case TypeRule::kSlice:
        return Slice(sizes_);
      case TypeRule::kSliceUpdate:
        EDDY_RETURN_IF_ERROR(SameRank(1));
        return Slice(count() - 2);
      case TypeRule::kConcat:
        for (int i = 1; i < count(); ++i) EDDY_RETURN_IF_ERROR(SameRank(i));
        return absl::OkStatus();
      case TypeRule::kPad:
        EDDY_RETURN_IF_ERROR(Require(rank(1) == 0, "the value must be a scalar"));
        EDDY_RETURN_IF_ERROR(Settings(Attr::kPadLow, rank(0), 0));
        return Settings(Attr::kPadHigh, rank(0), 0);
      case TypeRule::kGather:
        return Indices(1);
      case TypeRule::kScatter:
        return Indices(2);
      case TypeRule::kConv:
      case TypeRule::kPool:
      case TypeRule::kPoolScatter:
      case TypeRule::kPoolGather:
        return Sliding(false);
      case TypeRule::kConvInputGrad:
      case TypeRule::kConvWeightGrad:
      case TypeRule::kPoolGrad:
        return Sliding(true);
      case TypeRule::kAccumulate:
        return Require(type(0).SameKind(type(1)), "cannot combine ", ToString(type(0)), " and ", ToString(type(1)));
      case TypeRule::kArrayNew: {
        const int64_t depth = op_.Int(Attr::kDepth);
        return Require(depth >= 1 && depth <= kMaxArrayDepth, "the depth must be from 1 to ", kMaxArrayDepth);
      }
      case TypeRule::kArrayUnstack:
        return Require(rank(0) > 0, "cannot unstack a scalar");
      case TypeRule::kArrayStack:
        return Require(type(0).depth == 1, "cannot stack an array of arrays");
      case TypeRule::kArrayGet:
        return SizeCount(type(0).depth == 1 ? rank(0) : 0);
      case TypeRule::kArrayDense:
        EDDY_RETURN_IF_ERROR(Require(type(0).depth == 1, "cannot stack an array of arrays"));
        return SizeCount(rank(0) + 1);
      case TypeRule::kVjp:
      case TypeRule::kCustomVjp:
        return Differentiable(count());
      case TypeRule::kPullback:
        return Pullback();
      case TypeRule::kBranch:
      case TypeRule::kEffect:
        return op_.kind == OpKind::kEmit ? absl::OkStatus() : Rank(0, 0);
      default:
        return absl::OkStatus();
    }
  }

 private:
  int count() const { return static_cast<int>(op_.operands.size()); }
  const Type& type(int operand) const { return op_.operands[operand]->type; }
  int rank(int operand) const { return type(operand).rank(); }

  // Rank 0 or 1.
  absl::Status Rank(int operand, int wanted) const {
    if (rank(operand) == wanted) return absl::OkStatus();
    return Require(false, "the ", op_.OperandInfoAt(operand).name, " must be a ", wanted == 0 ? "scalar" : "vector",
                   ", but is ", ToString(type(operand)));
  }

  absl::Status Counts() const {
    EDDY_RETURN_IF_ERROR(Length(Attr::kCounts, op_.kind == OpKind::kNBytes ? 1 : 2));
    int64_t left = count();
    for (int64_t part : op_.List(Attr::kCounts)) {
      EDDY_RETURN_IF_ERROR(Require(part >= 0 && part <= left, "counts does not suit ", count(), " operands"));
      left -= part;
    }
    return op_.kind == OpKind::kNBytes ? absl::OkStatus()
                                       : Differentiable(static_cast<int>(op_.List(Attr::kCounts)[0]));
  }

  absl::Status SameRank(int operand) const {
    return Require(rank(operand) == rank(0), "the operands must have one rank, but have ", rank(0), " and ",
                   rank(operand));
  }

  absl::Status SizeCount(int64_t wanted) const {
    return Require(sizes_ == wanted, "needs ", wanted, " sizes, but has ", sizes_);
  }

  absl::Status Length(Attr attr, int64_t wanted) const {
    const int64_t length = std::ssize(op_.List(attr));
    return Require(length == wanted, Info(attr).name, " needs ", wanted, " entries, but has ", length);
  }

  absl::Status NormalizeAxis(int64_t& axis) const {
    EDDY_RETURN_IF_ERROR(
        Require(axis >= -rank(0) && axis < rank(0), "axis ", axis, " is out of range for rank ", rank(0)));
    if (axis < 0) axis += rank(0);
    return absl::OkStatus();
  }

  absl::Status NormalizeAxes(Attr attr) {
    Ints axes = op_.List(attr);
    uint64_t seen = 0;
    for (int64_t& axis : axes) {
      EDDY_RETURN_IF_ERROR(NormalizeAxis(axis));
      EDDY_RETURN_IF_ERROR(Require((seen >> axis & 1) == 0, "axis ", axis, " is given twice"));
      seen |= uint64_t{1} << axis;
    }
    op_.Set(attr, std::move(axes));
    return absl::OkStatus();
  }

  // A list of `length` numbers that are at least `least`, which is also their default.
  absl::Status Settings(Attr attr, int64_t length, int64_t least) {
    if (op_.Find(attr) == nullptr) op_.Set(attr, Ints(length, least));
    EDDY_RETURN_IF_ERROR(Length(attr, length));
    for (int64_t value : op_.List(attr)) {
      EDDY_RETURN_IF_ERROR(Require(value >= least && value <= kMaxSetting, Info(attr).name, " must be from ", least,
                                   " to ", kMaxSetting, ", but has ", value));
    }
    return absl::OkStatus();
  }

  absl::Status Reduce() {
    if (op_.Find(Attr::kAxis) != nullptr) return absl::OkStatus();
    if (op_.Find(Attr::kAxes) == nullptr) {
      Ints all(rank(0));
      std::iota(all.begin(), all.end(), 0);
      op_.Set(Attr::kAxes, std::move(all));
    }
    return NormalizeAxes(Attr::kAxes);
  }

  absl::Status Attention() const {
    const Literal& scale = std::get<Literal>(*op_.Find(Attr::kScale));
    EDDY_RETURN_IF_ERROR(Require(scale.shape().empty() && IsFloat(scale.dtype()), "the scale must be a float scalar"));
    EDDY_RETURN_IF_ERROR(Require(rank(0) >= 2, "the operands must have rank 2 or more"));
    for (int i = 1; i < std::min(count(), 5); ++i) EDDY_RETURN_IF_ERROR(SameRank(i));
    const Type sums = {Widened(type(0).dtype), Shape(rank(0) - 1, kUnknown)};
    if (op_.kind == OpKind::kAttention || type(5).SameKind(sums)) return absl::OkStatus();
    return Require(false, "the operand logsumexp must be ", ToString(sums), ", but is ", ToString(type(5)));
  }

  absl::Status Slice(int64_t starts) {
    EDDY_RETURN_IF_ERROR(Length(Attr::kAxes, starts));
    if (op_.Find(Attr::kSteps) == nullptr) op_.Set(Attr::kSteps, Ints(starts, 1));
    EDDY_RETURN_IF_ERROR(Length(Attr::kSteps, starts));
    for (int64_t step : op_.List(Attr::kSteps)) {
      EDDY_RETURN_IF_ERROR(
          Require(step != 0 && step >= -kMaxElements && step <= kMaxElements, "a step cannot be ", step));
    }
    return NormalizeAxes(Attr::kAxes);
  }

  absl::Status Indices(int first) const {
    const int indexed = count() - first;
    EDDY_RETURN_IF_ERROR(Require(indexed > 0, "needs at least one index"));
    EDDY_RETURN_IF_ERROR(Require(op_.axis() + indexed <= rank(0), indexed, " indices from axis ", op_.axis(),
                                 " are too many for rank ", rank(0)));
    int index_rank = 0;
    for (int i = first; i < count(); ++i) index_rank = std::max(index_rank, rank(i));
    const int wanted = rank(0) - indexed + index_rank;
    return first == 1 ? absl::OkStatus()
                      : Require(rank(1) == wanted, "the updates must have rank ", wanted, ", but have ", rank(1));
  }

  absl::Status Differentiable(int operands) const {
    for (int i = 0; i < operands; ++i) {
      if (!IsFloat(type(i).dtype))
        return Require(false, "operand ", i, " is ", ToString(type(i)), ", which has no gradient");
    }
    return absl::OkStatus();
  }

  absl::Status Pullback() const {
    const int outputs = count() / 2;
    EDDY_RETURN_IF_ERROR(Require(outputs > 0, "needs at least one output"));
    EDDY_RETURN_IF_ERROR(Differentiable(outputs));
    const Op* vjp = op_.operands[0]->op;
    absl::flat_hash_set<const Value*> seen;
    for (int i = 0; i < outputs; ++i) {
      const Value* output = op_.operands[i];
      EDDY_RETURN_IF_ERROR(
          Require(vjp != nullptr && vjp->kind == OpKind::kVjp && output->op == vjp && seen.insert(output).second,
                  "the outputs must be different results of one vjp"));
      if (!type(i).CompatibleWith(type(outputs + i))) {
        return Require(false, "cotangent ", i, " must be ", ToString(type(i)), ", but is ",
                       ToString(type(outputs + i)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Sliding(bool takes_sizes) {
    const int space = rank(0) - 2;
    EDDY_RETURN_IF_ERROR(
        Require(space == 1 || space == 2, "needs a tensor of rank 3 or 4, but has ", ToString(type(0))));
    if (count() - sizes_ == 2) EDDY_RETURN_IF_ERROR(SameRank(1));
    if (takes_sizes) EDDY_RETURN_IF_ERROR(SizeCount(space));
    if (op_.Find(Attr::kWindow) != nullptr) {
      EDDY_RETURN_IF_ERROR(Settings(Attr::kWindow, space, 1));
      if (op_.Find(Attr::kStrides) == nullptr) op_.Set(Attr::kStrides, op_.List(Attr::kWindow));
    } else {
      const int64_t groups = op_.Int(Attr::kGroups);
      EDDY_RETURN_IF_ERROR(Require(groups >= 1 && groups <= kMaxSetting, "groups must be from 1 to ", kMaxSetting));
    }
    for (Attr attr : {Attr::kStrides, Attr::kDilations}) EDDY_RETURN_IF_ERROR(Settings(attr, space, 1));
    for (Attr attr : {Attr::kPadLow, Attr::kPadHigh}) EDDY_RETURN_IF_ERROR(Settings(attr, space, 0));
    return absl::OkStatus();
  }

  Op& op_;
  const int64_t sizes_;
};

absl::Status CheckRegionCount(const Op& op) {
  const size_t count = op.regions.size();
  if (op.kind == OpKind::kSwitch) return Require(count > 0, "needs at least one region");
  const bool two = op.kind == OpKind::kIf || op.kind == OpKind::kWhile || op.kind == OpKind::kCustomVjp;
  const bool one = op.kind == OpKind::kVjp || op.kind == OpKind::kCustomGradient || op.kind == OpKind::kCheckpoint;
  const size_t wanted = two ? 2 : one ? 1 : 0;
  return Require(count == wanted, "needs ", wanted, " regions, but has ", count);
}

}  // namespace

DType OpDType(const Op& op) {
  for (int i = 0; i < std::ssize(op.operands); ++i) {
    const OperandKind kind = op.OperandInfoAt(i).kind;
    if (kind == OperandKind::kData || kind == OperandKind::kArray || kind == OperandKind::kAny) {
      return op.operands[i]->type.dtype;
    }
  }
  if (op.kind == OpKind::kConstant) return op.literal().dtype();
  return op.Find(Attr::kDType) != nullptr ? op.dtype() : DType::kI64;
}

Ints ReducedAxes(const Op& op) { return op.Find(Attr::kAxis) != nullptr ? Ints{op.axis()} : op.List(Attr::kAxes); }

absl::Status CheckAndComplete(Op& op) {
  EDDY_RETURN_IF_ERROR(CheckOperandCount(op));
  EDDY_RETURN_IF_ERROR(CheckRegionCount(op));
  EDDY_RETURN_IF_ERROR(CheckAttributes(op));
  const DType dtype = OpDType(op);
  for (int i = 0; i < std::ssize(op.operands); ++i) EDDY_RETURN_IF_ERROR(CheckOperand(op, i, dtype));
  EDDY_RETURN_IF_ERROR(
      Require(Contains(op.info().dtypes, dtype), "needs ", Name(op.info().dtypes), " elements, but has ", Name(dtype)));
  return RuleCheck(op).Run();
}

}  // namespace eddy::ir
