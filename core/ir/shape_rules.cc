#include "core/ir/shape_rules.h"

#include <algorithm>

#include "core/ir/error.h"
#include "core/ir/op_check.h"

namespace eddy::ir {
namespace {

using Dims = absl::Span<const Dim>;

bool Differ(Dim a, Dim b) { return IsStatic(a) && IsStatic(b) && a != b; }

// The static part of a product of sizes, and the symbols in it.
struct Product {
  explicit Product(Dims dims) {
    for (Dim dim : dims) {
      if (IsSymbol(dim)) symbols.push_back(dim);
      if (IsStatic(dim) && __builtin_mul_overflow(factor, dim, &factor)) factor = kMaxElements + 1;
    }
  }
  int64_t factor = 1;
  Ints symbols;
};

class Rules {
 public:
  Rules(const Op& op, absl::Span<const Shape* const> operands, Dims sizes, Shape& result)
      : op_(op), operands_(operands), sizes_(sizes), result_(result) {}

  absl::Status Apply() && {
    result_.clear();
    Dispatch();
    if (!conflict_.ok()) return std::move(conflict_);
    return CheckShapeFits(result_);
  }

 private:
  const Shape& shape(int operand) const { return *operands_[operand]; }
  void Append(Dims dims) { result_.insert(result_.end(), dims.begin(), dims.end()); }

  template <typename... Parts>
  Dim Conflict(const Parts&... parts) {
    if (conflict_.ok()) conflict_ = Error(Reason::kShapeMismatch, parts...);
    return kUnknown;
  }

  // The better known of two sizes that must be equal.
  Dim Unify(Dim a, Dim b, std::string_view what) {
    if (Differ(a, b)) return Conflict(what, " must be equal, but are ", a, " and ", b);
    return IsStatic(b) || a == kUnknown ? b : a;
  }

  void RequireShape(Dims got, Dims wanted, std::string_view what) {
    for (size_t axis = 0; axis < got.size(); ++axis) {
      if (Differ(got[axis], wanted[axis])) {
        Conflict(what, " must have shape ", ShapeToString(wanted), ", but has ", ShapeToString(got));
      }
    }
  }

  // Broadcasts `into` with `other`.
  void Broadcast(Shape& into, Dims other) {
    const Shape before = into;
    if (into.size() < other.size()) into.insert(into.begin(), other.size() - into.size(), 1);
    for (size_t i = 0; i < other.size(); ++i) {
      Dim& a = into[into.size() - other.size() + i];
      const Dim b = other[i];
      if (b == 1 || (a == b && a != kUnknown)) continue;
      if (a != 1 && Differ(a, b)) {
        a = Conflict("shapes ", ShapeToString(before), " and ", ShapeToString(other), " do not broadcast");
      } else if (a == 1 || IsStatic(b)) {
        a = b;
      } else if (!IsStatic(a)) {
        a = kUnknown;
      }
    }
  }

  void RequireBroadcastsTo(Dims small, Dims large) {
    for (size_t i = 0; i < small.size(); ++i) {
      if (small[i] != 1 && Differ(small[i], large[large.size() - small.size() + i])) {
        Conflict("shape ", ShapeToString(small), " does not broadcast to ", ShapeToString(large));
      }
    }
  }

  void Dispatch() {
    switch (op_.info().rule) {
      case TypeRule::kConstant:
        return Append(op_.literal().shape());
      case TypeRule::kIota:
      case TypeRule::kArrayNew:
        return Append(sizes_);
      case TypeRule::kScalar:
        if (op_.kind == OpKind::kBroadcastSize) {
          Shape joint = {sizes_[0]};
          Broadcast(joint, {sizes_[1]});
        }
        return;
      case TypeRule::kElementwise:
        for (const Shape* operand : operands_) Broadcast(result_, *operand);
        return;
      case TypeRule::kSame:
      case TypeRule::kArrayRead:
      case TypeRule::kArrayPop:
        return Append(shape(0));
      case TypeRule::kReduce:
        return Reduce();
      case TypeRule::kSumTo:
        RequireBroadcastsTo(sizes_, shape(0));
        return Append(sizes_);
      case TypeRule::kBroadcast:
        RequireBroadcastsTo(shape(0), sizes_);
        return Append(sizes_);
      case TypeRule::kTopK:
        return TopK();
      case TypeRule::kTakeAlongAxis:
        return TakeAlongAxis();
      case TypeRule::kMatMul:
        return MatMul();
      case TypeRule::kReshape:
        return Reshape();
      case TypeRule::kTranspose:
        for (int64_t axis : op_.List(Attr::kPermutation)) result_.push_back(shape(0)[axis]);
        return;
      case TypeRule::kSlice:
        return Slice();
      case TypeRule::kSliceUpdate:
        return SliceUpdate();
      case TypeRule::kConcat:
        return Concat();
      case TypeRule::kPad:
        return Pad();
      case TypeRule::kGather:
        return Append(Gathered(1));
      case TypeRule::kScatter:
        RequireShape(shape(1), Gathered(2), "the update");
        return Append(shape(0));
      case TypeRule::kConv:
        return Append(Convolved(shape(0), shape(1)));
      case TypeRule::kConvInputGrad:
        return ConvInputGrad();
      case TypeRule::kConvWeightGrad:
        return ConvWeightGrad();
      case TypeRule::kPool:
        return Append(Pooled(shape(0)));
      case TypeRule::kPoolScatter:
        RequireShape(shape(1), Pooled(shape(0)), "dy");
        return Append(shape(0));
      case TypeRule::kPoolGather:
        RequireShape(shape(1), shape(0), "dx");
        return Append(Pooled(shape(0)));
      case TypeRule::kPoolGrad:
        result_ = {shape(0)[0], shape(0)[1]};
        Append(sizes_);
        return RequireShape(shape(0), Pooled(result_), "dy");
      case TypeRule::kAccumulate:
        return Accumulate();
      case TypeRule::kArrayUnstack:
        return Append(Dims(shape(0)).subspan(1));
      case TypeRule::kSegment:
        Append(shape(0));
        result_[0] = shape(1)[0] == 0        ? Conflict("there must be at least one offset")
                     : IsStatic(shape(1)[0]) ? shape(1)[0] - 1
                                             : kUnknown;
        return;
      case TypeRule::kAttention:
        return Attention();
      case TypeRule::kArrayUpdate:
      case TypeRule::kTapeAppend:
        if (op_.kind != OpKind::kArrayClear) RequireShape(shape(ElementOperand(op_)), shape(0), "an element");
        return Append(shape(0));
      case TypeRule::kArrayStack:
        result_.push_back(kUnknown);
        return Append(shape(0));
      case TypeRule::kArrayGet:
        return Append(op_.operands[0]->type.depth == 1 ? sizes_ : Dims(shape(0)));
      case TypeRule::kArrayDense:
        return Append(sizes_);
      case TypeRule::kBranch:
      case TypeRule::kLoop:
      case TypeRule::kVjp:
      case TypeRule::kPullback:
      case TypeRule::kCustomVjp:
      case TypeRule::kCustomGradient:
      case TypeRule::kCheckpoint:
      case TypeRule::kEffect:
        return;
    }
  }

  void Reduce() {
    const Ints axes = ReducedAxes(op_);
    const bool keep = op_.Bool(Attr::kKeepDims);
    for (int axis = 0; axis < std::ssize(shape(0)); ++axis) {
      const bool reduced = std::ranges::find(axes, axis) != axes.end();
      if (!reduced || keep) result_.push_back(reduced ? 1 : shape(0)[axis]);
    }
    const bool picks = op_.info().result == ResultDType::kI64;
    if (picks && shape(0)[axes[0]] == 0) Conflict("axis ", axes[0], " is empty");
  }

  void TopK() {
    Append(shape(0));
    Dim& size = result_[op_.axis()];
    if (IsStatic(size) && sizes_[0] > size) Conflict("cannot take ", sizes_[0], " of ", size, " elements");
    size = sizes_[0];
  }

  // For attention_grad too, this is the shape of attention's first result.
  void Attention() {
    const Shape &q = shape(0), &k = shape(1), &v = shape(2);
    const size_t last = q.size() - 1;
    for (size_t axis = 0; axis + 1 < last; ++axis)
      result_.push_back(Unify(Unify(q[axis], k[axis], "batch sizes"), v[axis], "batch sizes"));
    Unify(q[last], k[last], "the sizes of a query and of a key");
    Unify(k[last - 1], v[last - 1], "the numbers of keys and of values");
    Append({q[last - 1], v[last]});
    if (op_.kind == OpKind::kAttention) return;
    RequireShape(shape(3), result_, "y");
    RequireShape(shape(4), result_, "dy");
    RequireShape(shape(5), Dims(result_).first(last), "logsumexp");
  }

  void TakeAlongAxis() {
    Append(shape(0));
    result_[op_.axis()] = 1;
    Broadcast(result_, shape(1));
  }

  void MatMul() {
    const Dims a = shape(0), b = shape(1);
    const auto batch = [](Dims dims) { return dims.first(dims.size() < 2 ? 0 : dims.size() - 2); };
    if (Differ(a.back(), b[b.size() < 2 ? 0 : b.size() - 2])) {
      Conflict("cannot multiply shapes ", ShapeToString(a), " and ", ShapeToString(b));
    }
    Append(batch(a));
    Broadcast(result_, batch(b));
    if (a.size() > 1) result_.push_back(a[a.size() - 2]);
    if (b.size() > 1) result_.push_back(b.back());
  }

  void Reshape() {
    Append(sizes_);
    const auto mismatch = [&] { Conflict("cannot reshape ", ShapeToString(shape(0)), " to ", ShapeToString(sizes_)); };
    const int64_t open = std::ranges::count(sizes_, kUnknown);
    if (open > 1) return void(Conflict("at most one size may be -1"));
    if (absl::Status fits = CheckShapeFits(sizes_); !fits.ok()) return conflict_.Update(fits);
    Product from(shape(0));
    const Product to(sizes_);
    const bool all_static = from.symbols.empty() && to.symbols.empty();
    if (open == 0) {
      if (all_static && from.factor != to.factor) mismatch();
      return;
    }
    if (to.factor == 0 || (all_static && from.factor % to.factor != 0)) return mismatch();
    for (Dim symbol : to.symbols) {
      const auto match = std::ranges::find(from.symbols, symbol);
      if (match == from.symbols.end()) return;
      from.symbols.erase(match);
    }
    Dim& rest = *std::ranges::find(result_, kUnknown);
    if (from.symbols.empty() && from.factor % to.factor == 0) rest = from.factor / to.factor;
    if (from.symbols.size() == 1 && from.factor == to.factor) rest = from.symbols[0];
  }

  void Slice() {
    Append(shape(0));
    const Ints& axes = op_.List(Attr::kAxes);
    for (size_t i = 0; i < axes.size(); ++i) result_[axes[i]] = sizes_[i];
  }

  void SliceUpdate() {
    Shape wanted = shape(0);
    for (int64_t axis : op_.List(Attr::kAxes)) wanted[axis] = shape(1)[axis];
    RequireShape(shape(1), wanted, "the update");
    Append(shape(0));
  }

  // Saturates just above the limit, so that the result is refused rather than wrapped.
  static Dim Sum(Dim a, Dim b) {
    if (a == 0 || b == 0) return a == 0 ? b : a;
    return IsStatic(a) && IsStatic(b) ? std::min(a + b, kMaxElements + 1) : kUnknown;
  }

  void Concat() {
    Append(shape(0));
    const int joined = op_.axis();
    for (const Shape* part : operands_.subspan(1)) {
      for (int axis = 0; axis < std::ssize(result_); ++axis) {
        Dim& dim = result_[axis];
        dim = axis == joined ? Sum(dim, (*part)[axis]) : Unify(dim, (*part)[axis], "sizes off the joined axis");
      }
    }
  }

  void Pad() {
    for (size_t axis = 0; axis < shape(0).size(); ++axis) {
      result_.push_back(Sum(shape(0)[axis], op_.List(Attr::kPadLow)[axis] + op_.List(Attr::kPadHigh)[axis]));
    }
  }

  Shape Gathered(int first_index) {
    Shape index;
    for (const Shape* operand : operands_.subspan(first_index)) Broadcast(index, *operand);
    Shape gathered = shape(0);
    const auto first = gathered.begin() + op_.axis();
    gathered.insert(gathered.erase(first, first + operands_.size() - first_index), index.begin(), index.end());
    return gathered;
  }

  // How many places a window takes along one axis of space.
  Dim Places(int axis, Dim size, Dim window) {
    if (window == 0) return Conflict("the window is empty");
    if (!IsStatic(window)) return kUnknown;
    const int64_t stride = op_.List(Attr::kStrides)[axis];
    const int64_t padding = op_.List(Attr::kPadLow)[axis] + op_.List(Attr::kPadHigh)[axis];
    int64_t reach = 0;
    if (__builtin_mul_overflow(window - 1, op_.List(Attr::kDilations)[axis], &reach) || reach > kMaxElements) {
      return Conflict("the dilated window is too large");
    }
    if (!IsStatic(size)) return stride == 1 && reach == padding ? size : kUnknown;
    return size + padding <= reach ? 0 : (size + padding - reach - 1) / stride + 1;
  }

  Shape Slide(Dims x, Dim channels, Dims window) {
    Shape slid = {x[0], channels};
    for (int axis = 0; axis < std::ssize(window); ++axis) slid.push_back(Places(axis, x[axis + 2], window[axis]));
    return slid;
  }

  Shape Pooled(Dims x) { return Slide(x, x[1], op_.List(Attr::kWindow)); }

  Dim AllChannels(Dim per_group) {
    const int64_t groups = op_.Int(Attr::kGroups);
    if (groups == 1) return per_group;
    if (!IsStatic(per_group)) return kUnknown;
    return per_group > kMaxElements / groups ? kMaxElements + 1 : per_group * groups;
  }

  Shape Convolved(Dims x, Dims w) {
    const int64_t groups = op_.Int(Attr::kGroups);
    if (Differ(x[1], AllChannels(w[1])) || (IsStatic(w[0]) && w[0] % groups != 0)) {
      Conflict("the channels of x ", ShapeToString(x), " and w ", ShapeToString(w), " do not suit groups = ", groups);
    }
    return Slide(x, w[0], w.subspan(2));
  }

  void ConvInputGrad() {
    result_ = {shape(0)[0], AllChannels(shape(1)[1])};
    Append(sizes_);
    RequireShape(shape(0), Convolved(result_, shape(1)), "dy");
  }

  void ConvWeightGrad() {
    const int64_t groups = op_.Int(Attr::kGroups);
    const Dim channels = shape(0)[1];
    result_ = {shape(1)[1], groups == 1 ? channels : IsStatic(channels) ? channels / groups : kUnknown};
    Append(sizes_);
    RequireShape(shape(1), Convolved(shape(0), result_), "dy");
  }

  void Accumulate() {
    Append(shape(0));
    if (op_.operands[0]->type.is_array()) return;
    for (size_t axis = 0; axis < result_.size(); ++axis) result_[axis] = Unify(result_[axis], shape(1)[axis], "sizes");
  }

  const Op& op_;
  const absl::Span<const Shape* const> operands_;
  const Dims sizes_;
  Shape& result_;
  absl::Status conflict_;
};

}  // namespace

absl::Status InferShape(const Op& op, absl::Span<const Shape* const> operands, absl::Span<const Dim> sizes,
                        Shape& result) {
  return Rules(op, operands, sizes, result).Apply();
}

absl::Status CheckSizeOperand(const Op& op, const Value* operand, int64_t size) {
  if (size > kMaxElements) return Error(Reason::kSizeOverflow, "the size ", size, " overflows");
  const bool may_be_open = op.kind == OpKind::kReshape || op.kind == OpKind::kArrayNew;
  if (size >= 0 || (size == kUnknown && may_be_open && ScalarConstant(operand) != nullptr)) return absl::OkStatus();
  return Error(Reason::kShapeMismatch, "the size ", size, " is negative");
}

}  // namespace eddy::ir
