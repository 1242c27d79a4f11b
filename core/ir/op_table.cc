#include "core/ir/op_table.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"

namespace eddy::ir {
namespace {

using enum OpKind;
using Rule = TypeRule;
using Set = DTypeSet;

constexpr OperandInfo Data(std::string_view name) { return {name, OperandKind::kData}; }
constexpr AttrUse Optional(Attr attr) { return {attr, false}; }

constexpr OperandInfo kX = Data("x");
constexpr OperandInfo kSizes = {"sizes", OperandKind::kSize, true};
constexpr OperandInfo kStarts = {"starts", OperandKind::kOffset, true};
constexpr OperandInfo kIndices = {"indices", OperandKind::kIndex, true};
constexpr OperandInfo kArray = {"array", OperandKind::kArray};
constexpr OperandInfo kSlot = {"index", OperandKind::kOffset};
constexpr OperandInfo kElement = {"element", OperandKind::kElement};
constexpr AttrUse kAxis = {Attr::kAxis};

// Collects rows under the heading that was set last.
class Rows {
 public:
  void Group(std::string_view group) { group_ = group; }

  OpInfo& Add(OpKind kind, std::string_view name, Rule rule, std::vector<OperandInfo> operands,
              std::vector<AttrUse> attributes, Set dtypes, std::string_view summary, uint8_t traits = 0) {
    return rows_[static_cast<int>(kind)] = {
               kind,   name,   group_, rule, std::move(operands), std::move(attributes), dtypes, ResultDType::kSame,
               traits, summary};
  }
  OpInfo& Unary(OpKind kind, std::string_view name, Set dtypes, std::string_view summary, uint8_t traits = 0) {
    return Add(kind, name, Rule::kElementwise, {kX}, {}, dtypes, summary, traits);
  }
  OpInfo& Binary(OpKind kind, std::string_view name, Set dtypes, std::string_view summary, uint8_t traits = 0) {
    return Add(kind, name, Rule::kElementwise, {Data("x1"), Data("x2")}, {}, dtypes, summary, traits);
  }
  void Comparison(OpKind kind, std::string_view name, std::string_view summary) {
    Binary(kind, name, Set::kAll, summary).result = ResultDType::kBool;
  }
  void Reduction(OpKind kind, std::string_view name, Set dtypes, std::string_view summary, uint8_t traits = 0) {
    Add(kind, name, Rule::kReduce, {kX}, {Optional(Attr::kAxes), Optional(Attr::kKeepDims)}, dtypes, summary, traits);
  }

  std::vector<OpInfo> Finish() && { return std::move(rows_); }

 private:
  std::vector<OpInfo> rows_ = std::vector<OpInfo>(kOpKindCount);
  std::string_view group_;
};

void AddSources(Rows& rows) {
  rows.Group("Constants and sizes");
  rows.Add(kConstant, "constant", Rule::kConstant, {}, {{Attr::kValue}}, Set::kAll, "The tensor `value`.");
  rows.Add(kIota, "iota", Rule::kIota, {{"size", OperandKind::kSize}}, {{Attr::kDType}}, Set::kNumeric,
           "The vector 0, 1, ..., size - 1.")
      .result = ResultDType::kAttribute;
  rows.Add(kSize, "size", Rule::kScalar, {kX}, {kAxis}, Set::kAll, "The size of one axis.").result = ResultDType::kI64;
  rows.Add(kBroadcastSize, "broadcast_size", Rule::kScalar, {{"a", OperandKind::kSize}, {"b", OperandKind::kSize}}, {},
           Set::kAll, "The size that two sizes broadcast to; an error if there is none.", kPlumbing)
      .result = ResultDType::kI64;
}

void AddUnary(Rows& rows) {
  rows.Group("Elementwise, one operand");
  rows.Unary(kNegative, "negative", Set::kNumeric, "-x.");
  rows.Unary(kAbs, "abs", Set::kNumeric, "The absolute value. Its slope at 0 is 0.");
  rows.Unary(kSign, "sign", Set::kNumeric, "-1, 0 or 1; NaN for NaN.", kNoGradient);
  rows.Unary(kFloor, "floor", Set::kFloat, "Rounds down.", kNoGradient);
  rows.Unary(kCeil, "ceil", Set::kFloat, "Rounds up.", kNoGradient);
  rows.Unary(kRound, "round", Set::kFloat, "Rounds to the nearest whole number, ties to even.", kNoGradient);
  rows.Unary(kTrunc, "trunc", Set::kFloat, "Rounds towards 0.", kNoGradient);
  rows.Unary(kSqrt, "sqrt", Set::kFloat, "The square root.");
  rows.Unary(kExp, "exp", Set::kFloat, "The exponential.", kInexact);
  rows.Unary(kExpm1, "expm1", Set::kFloat, "exp(x) - 1, accurate near 0.", kInexact);
  rows.Unary(kLog, "log", Set::kFloat, "The natural logarithm.", kInexact);
  rows.Unary(kLog1p, "log1p", Set::kFloat, "log(1 + x), accurate near 0.", kInexact);
  rows.Unary(kSin, "sin", Set::kFloat, "The sine.", kInexact);
  rows.Unary(kCos, "cos", Set::kFloat, "The cosine.", kInexact);
  rows.Unary(kTan, "tan", Set::kFloat, "The tangent.", kInexact);
  rows.Unary(kAsin, "asin", Set::kFloat, "The inverse sine.", kInexact);
  rows.Unary(kAcos, "acos", Set::kFloat, "The inverse cosine.", kInexact);
  rows.Unary(kAtan, "atan", Set::kFloat, "The inverse tangent.", kInexact);
  rows.Unary(kSinh, "sinh", Set::kFloat, "The hyperbolic sine.", kInexact);
  rows.Unary(kCosh, "cosh", Set::kFloat, "The hyperbolic cosine.", kInexact);
  rows.Unary(kTanh, "tanh", Set::kFloat, "The hyperbolic tangent.", kInexact);
  rows.Unary(kAsinh, "asinh", Set::kFloat, "The inverse hyperbolic sine.", kInexact);
  rows.Unary(kAcosh, "acosh", Set::kFloat, "The inverse hyperbolic cosine.", kInexact);
  rows.Unary(kAtanh, "atanh", Set::kFloat, "The inverse hyperbolic tangent.", kInexact);
  rows.Unary(kErf, "erf", Set::kFloat, "The error function.", kInexact);
  rows.Unary(kSigmoid, "sigmoid", Set::kFloat, "1 / (1 + exp(-x)).", kInexact);
  rows.Unary(kRelu, "relu", Set::kNumeric, "The greater of x and 0; NaN for NaN. Its slope at 0 is 0.");
  rows.Unary(kIsNan, "isnan", Set::kFloat, "Whether x is NaN.").result = ResultDType::kBool;
  rows.Unary(kIsFinite, "isfinite", Set::kFloat, "Whether x is neither infinite nor NaN.").result = ResultDType::kBool;
  rows.Unary(kSignBit, "signbit", Set::kFloat, "Whether the sign bit is set.").result = ResultDType::kBool;
  rows.Unary(kBitwiseInvert, "bitwise_invert", Set::kIntegerOrBool, "Flips each bit; for a bool, logical not.");
  rows.Add(kCast, "cast", Rule::kElementwise, {kX}, {{Attr::kDType}}, Set::kAll,
           "Converts to `dtype`. Between integers it wraps. From a float to an integer it rounds towards 0 and "
           "saturates, and NaN gives 0.")
      .result = ResultDType::kAttribute;
}

void AddBinary(Rows& rows) {
  rows.Group("Elementwise, with broadcasting");
  rows.Binary(kAdd, "add", Set::kNumeric, "x1 + x2.");
  rows.Binary(kSubtract, "subtract", Set::kNumeric, "x1 - x2.");
  rows.Binary(kMultiply, "multiply", Set::kNumeric, "x1 * x2.");
  rows.Binary(kDivide, "divide", Set::kFloat, "x1 / x2.");
  rows.Binary(kFloorDivide, "floor_divide", Set::kNumeric,
              "x1 / x2, rounded towards minus infinity. For integers, division by 0 is an error.", kNoGradient);
  rows.Binary(kRemainder, "remainder", Set::kNumeric,
              "What floor_divide leaves, with the sign of x2. For integers, division by 0 is an error.");
  rows.Binary(kPow, "pow", Set::kNumeric, "x1 to the power x2. For integers, a negative exponent is an error.",
              kInexact);
  rows.Binary(kMaximum, "maximum", Set::kAll, "The greater; NaN if either is. A tie shares the gradient evenly.");
  rows.Binary(kMinimum, "minimum", Set::kAll, "The lesser; NaN if either is. A tie shares the gradient evenly.");
  rows.Binary(kAtan2, "atan2", Set::kFloat, "The angle of the point (x2, x1).", kInexact);
  rows.Binary(kBitwiseAnd, "bitwise_and", Set::kIntegerOrBool, "And, bit by bit.");
  rows.Binary(kBitwiseOr, "bitwise_or", Set::kIntegerOrBool, "Or, bit by bit.");
  rows.Binary(kBitwiseXor, "bitwise_xor", Set::kIntegerOrBool, "Exclusive or, bit by bit.");
  rows.Binary(kShiftLeft, "bitwise_left_shift", Set::kInteger,
              "x1 << x2. A count that is negative, or not below the width, shifts every bit out.");
  rows.Binary(kShiftRight, "bitwise_right_shift", Set::kInteger,
              "x1 >> x2, keeping the sign. A count that is negative, or not below the width, shifts every bit out.");
  rows.Comparison(kEqual, "equal", "x1 == x2.");
  rows.Comparison(kNotEqual, "not_equal", "x1 != x2.");
  rows.Comparison(kLess, "less", "x1 < x2.");
  rows.Comparison(kLessEqual, "less_equal", "x1 <= x2.");
  rows.Comparison(kGreater, "greater", "x1 > x2.");
  rows.Comparison(kGreaterEqual, "greater_equal", "x1 >= x2.");
  rows.Add(kSelect, "select", Rule::kElementwise, {{"condition", OperandKind::kMask}, Data("x1"), Data("x2")}, {},
           Set::kAll, "x1 where the condition holds, and x2 elsewhere. Both sides are computed.");
}

void AddReductions(Rows& rows) {
  rows.Group("Reductions and scans");
  rows.Reduction(kSum, "sum", Set::kNumeric, "The sum over `axes`, by default all.");
  rows.Reduction(kProd, "prod", Set::kNumeric, "The product over `axes`, by default all.");
  rows.Reduction(kMax, "max", Set::kAll,
                 "The greatest over `axes`, by default all; NaN if any is; of nothing, the dtype's least value. Ties "
                 "share the gradient evenly.");
  rows.Reduction(kMin, "min", Set::kAll,
                 "The least over `axes`, by default all; NaN if any is; of nothing, the dtype's greatest value. Ties "
                 "share the gradient evenly.");
  rows.Reduction(kMean, "mean", Set::kFloat, "The mean over `axes`, by default all.", kComposite);
  rows.Reduction(kLogSumExp, "logsumexp", Set::kFloat,
                 "log(sum(exp(x))) over `axes`, by default all, without overflow.", kComposite);
  const std::vector<AttrUse> along = {kAxis, Optional(Attr::kKeepDims)};
  rows.Add(kArgMax, "argmax", Rule::kReduce, {kX}, along, Set::kAll,
           "The position of the first NaN, or else of the first greatest. An empty axis is an error.")
      .result = ResultDType::kI64;
  rows.Add(kArgMin, "argmin", Rule::kReduce, {kX}, along, Set::kAll,
           "The position of the first NaN, or else of the first least. An empty axis is an error.")
      .result = ResultDType::kI64;
  const std::vector<AttrUse> scan = {kAxis, Optional(Attr::kExclusive), Optional(Attr::kReverse)};
  rows.Add(kCumulativeSum, "cumulative_sum", Rule::kSame, {kX}, scan, Set::kNumeric,
           "Running sums. With `exclusive` each leaves out its own element; with `reverse` they run from the end.");
  rows.Add(kCumulativeProd, "cumulative_prod", Rule::kSame, {kX}, scan, Set::kNumeric,
           "Running products, with the attributes of cumulative_sum.");
  rows.Add(kSumTo, "sum_to", Rule::kSumTo, {kX, kSizes}, {}, Set::kNumeric,
           "Undoes a broadcast from `sizes`: sums the leading axes that they lack, and each axis whose size is 1.",
           kPlumbing);
  rows.Add(kSoftmax, "softmax", Rule::kSame, {kX}, {kAxis}, Set::kFloat, "exp(x), scaled to sum to 1 along `axis`.",
           kComposite);
  rows.Add(kLogSoftmax, "log_softmax", Rule::kSame, {kX}, {kAxis}, Set::kFloat, "The logarithm of softmax.",
           kComposite);

  rows.Group("Sorting");
  const std::vector<AttrUse> order = {kAxis, Optional(Attr::kDescending)};
  const std::vector<OperandInfo> first_k = {kX, {"k", OperandKind::kSize}};
  rows.Add(kSort, "sort", Rule::kSame, {kX}, order, Set::kAll, "Sorts along `axis`. NaN is greater than all else.",
           kComposite);
  rows.Add(kArgSort, "argsort", Rule::kSame, {kX}, order, Set::kAll,
           "The positions that sort takes its elements from. Equal elements keep their order.", kComposite)
      .result = ResultDType::kI64;
  rows.Add(kTopKIndices, "top_k_indices", Rule::kTopK, first_k, order, Set::kAll, "The first k results of argsort.",
           kPlumbing)
      .result = ResultDType::kI64;
  rows.Add(kTopK, "top_k", Rule::kTopK, first_k, order, Set::kAll,
           "Two results: the first k of sort, and of argsort. With `descending` they are the greatest.", kComposite);
}

void AddMovement(Rows& rows) {
  rows.Group("Shapes and indexing");
  rows.Add(kReshape, "reshape", Rule::kReshape, {kX, kSizes}, {}, Set::kAll,
           "The same elements in row-major order. One size may be the constant -1, which takes what is left.");
  rows.Add(kTranspose, "transpose", Rule::kTranspose, {kX}, {{Attr::kPermutation}}, Set::kAll,
           "Axis i of the result is axis permutation[i] of x.");
  rows.Add(kBroadcast, "broadcast", Rule::kBroadcast, {kX, kSizes}, {}, Set::kAll,
           "Repeats x to the shape `sizes`, by NumPy's rule.");
  const std::vector<AttrUse> window = {{Attr::kAxes}, Optional(Attr::kSteps)};
  rows.Add(kSlice, "slice", Rule::kSlice, {kX, kStarts, kSizes}, window, Set::kAll,
           "On each of `axes`, takes `size` elements from `start`, `step` apart (by default 1; it may be negative). "
           "All of them must exist.");
  rows.Add(kSliceUpdate, "slice_update", Rule::kSliceUpdate, {kX, Data("update"), kStarts}, window, Set::kAll,
           "x with the slice that has the shape of `update` replaced by it.");
  rows.Add(kSliceAdd, "slice_add", Rule::kSliceUpdate, {kX, Data("update"), kStarts}, window, Set::kNumeric,
           "x with `update` added to the slice that has its shape.");
  rows.Add(kConcat, "concat", Rule::kConcat, {{"parts", OperandKind::kData, true}}, {kAxis}, Set::kAll,
           "Joins one or more tensors along `axis`.");
  rows.Add(kPad, "pad", Rule::kPad, {kX, Data("value")}, {{Attr::kPadLow}, {Attr::kPadHigh}}, Set::kAll,
           "Puts copies of the scalar `value` before and after x on each axis.", kComposite);
  rows.Add(kGather, "gather", Rule::kGather, {kX, kIndices}, {kAxis}, Set::kAll,
           "x[..., i, j, ...] as in NumPy, with the first index at `axis`. The indices broadcast together, and their "
           "shape takes the place of the axes that they index.");
  rows.Add(kScatter, "scatter", Rule::kScatter, {kX, Data("updates"), kIndices}, {kAxis}, Set::kAll,
           "x with what gather would take replaced by `updates`, of exactly that shape. Of repeated positions the "
           "last wins.");
  rows.Add(kScatterAdd, "scatter_add", Rule::kScatter, {kX, Data("updates"), kIndices}, {kAxis}, Set::kNumeric,
           "As scatter, but adds every update, in order.");
  rows.Add(kScatterMax, "scatter_max", Rule::kScatter, {kX, Data("updates"), kIndices}, {kAxis}, Set::kNumeric,
           "As scatter, but keeps the greatest of an element and its updates; NaN if any is. Ties share the gradient "
           "evenly, except that an element of minus infinity leaves it all to its updates.");
  rows.Add(kTakeAlongAxis, "take_along_axis", Rule::kTakeAlongAxis, {kX, {"indices", OperandKind::kIndex}}, {kAxis},
           Set::kAll, "Picks positions along `axis`. The operands have one rank, and broadcast on the other axes.",
           kComposite);
}

void AddProducts(Rows& rows) {
  rows.Group("Products, convolution and pooling");
  rows.Add(kMatMul, "matmul", Rule::kMatMul, {Data("x1"), Data("x2")}, {}, Set::kNumeric,
           "The matrix product, by NumPy's rules for vectors and for batches.");
  const auto sliding = [](AttrUse extra) {
    return std::vector{extra, Optional(Attr::kStrides), Optional(Attr::kPadLow), Optional(Attr::kPadHigh),
                       Optional(Attr::kDilations)};
  };
  const std::vector<AttrUse> conv = sliding(Optional(Attr::kGroups));
  rows.Add(kConv, "conv", Rule::kConv, {kX, Data("w")}, conv, Set::kFloat,
           "Cross-correlates x [batch, channels, space...] with w [outputs, channels / groups, window...], over 1 or "
           "2 axes of space. By default strides and dilations are 1, and there is no padding.");
  rows.Add(kConvInputGrad, "conv_input_grad", Rule::kConvInputGrad, {Data("dy"), Data("w"), kSizes}, conv, Set::kFloat,
           "The transpose of conv in x, whose sizes in space are `sizes`: a transposed convolution.");
  rows.Add(kConvWeightGrad, "conv_weight_grad", Rule::kConvWeightGrad, {kX, Data("dy"), kSizes}, conv, Set::kFloat,
           "The transpose of conv in w, whose window is `sizes`.", kPlumbing);
  const std::vector<AttrUse> pool = sliding({Attr::kWindow});
  rows.Add(kMaxPool, "max_pool", Rule::kPool, {kX}, pool, Set::kFloat,
           "The greatest in each window of x [batch, channels, space...]; NaN if any is. Padding counts as minus "
           "infinity, and strides are by default the window. The gradient goes to the window's first greatest.");
  rows.Add(kMaxPoolScatter, "max_pool_scatter", Rule::kPoolScatter, {kX, Data("dy")}, pool, Set::kFloat,
           "Zeros like x, with each element of dy added where max_pool took its own from.", kPlumbing);
  rows.Add(kMaxPoolGather, "max_pool_gather", Rule::kPoolGather, {kX, Data("dx")}, pool, Set::kFloat,
           "The elements of dx from where max_pool takes those of x; 0 for a window of padding alone.", kPlumbing);
  rows.Add(kAvgPool, "avg_pool", Rule::kPool, {kX}, pool, Set::kFloat,
           "The mean of each window, with the attributes of max_pool. Padding counts as zeros.");
  rows.Add(kAvgPoolGrad, "avg_pool_grad", Rule::kPoolGrad, {Data("dy"), kSizes}, pool, Set::kFloat,
           "The transpose of avg_pool on a tensor whose sizes in space are `sizes`.", kPlumbing);
}

void AddArrays(Rows& rows) {
  rows.Group("Arrays");
  rows.Add(kArrayNew, "array_new", Rule::kArrayNew, {kSizes}, {{Attr::kDType}, Optional(Attr::kDepth)}, Set::kAll,
           "An empty array, `depth` levels deep, of tensors of these sizes. The constant -1 admits any size.")
      .result = ResultDType::kAttribute;
  rows.Add(kArrayUnstack, "array_unstack", Rule::kArrayUnstack, {kX}, {}, Set::kAll, "The array of x[0], x[1], ...");
  rows.Add(kArraySize, "array_size", Rule::kScalar, {kArray}, {}, Set::kAll, "The number of elements.").result =
      ResultDType::kI64;
  rows.Add(kArrayRead, "array_read", Rule::kArrayRead, {kArray, kSlot}, {}, Set::kAll, "One element.");
  rows.Add(kArrayWrite, "array_write", Rule::kArrayUpdate, {kArray, kSlot, kElement}, {}, Set::kAll,
           "The array with one element replaced. At the length it appends, and past it is an error.");
  rows.Add(kArrayAppend, "array_append", Rule::kArrayUpdate, {kArray, kElement}, {}, Set::kAll,
           "The array with one more element.");
  rows.Add(kArrayPop, "array_pop", Rule::kArrayPop, {kArray}, {}, Set::kAll,
           "Two results: the array without its last element, and that element.");
  rows.Add(kArrayStack, "array_stack", Rule::kArrayStack, {kArray}, {}, Set::kAll,
           "Joins tensors of one shape along a new first axis. If there is none, sizes that admit any are 0.");

  rows.Group("Gradient accumulators");
  rows.Add(kAccumulate, "accumulate", Rule::kAccumulate, {{"a", OperandKind::kAny}, {"b", OperandKind::kAny}}, {},
           Set::kFloat, "The sum of two gradients of one shape; for arrays, slot by slot. The sign of 0 may be lost.",
           kPlumbing);
  rows.Add(kArrayAdd, "array_add", Rule::kArrayUpdate, {kArray, kSlot, kElement}, {}, Set::kFloat,
           "Adds to a slot of a gradient array. Such an array may have empty slots, and counts as empty past its end; "
           "its indices are never negative.",
           kPlumbing);
  rows.Add(kArrayGet, "array_get", Rule::kArrayGet, {kArray, kSlot, kSizes}, {}, Set::kFloat,
           "Two results: a slot of a gradient array, and whether it is filled. An empty slot gives zeros of `sizes`, "
           "or, in an array of arrays, which takes no sizes, an empty array.",
           kPlumbing);
  rows.Add(kArrayClear, "array_clear", Rule::kArrayUpdate, {kArray, kSlot}, {}, Set::kFloat,
           "Empties a slot of a gradient array.", kPlumbing);
  rows.Add(kArrayDense, "array_dense", Rule::kArrayDense, {kArray, kSizes}, {}, Set::kFloat,
           "Stacks a gradient array into a tensor of `sizes`, with zeros for empty slots.", kPlumbing);
  rows.Add(kArrayFill, "array_fill", Rule::kAccumulate, {kArray, {"like", OperandKind::kArray}}, {}, Set::kFloat,
           "A gradient array with the length and the shapes of `like`, with zeros in its empty slots.", kPlumbing);
}

void AddControl(Rows& rows) {
  rows.Group("Control and effects");
  rows.Add(kIf, "if", Rule::kBranch, {{"predicate", OperandKind::kMask}}, {}, Set::kAll,
           "Runs the first of two regions if the scalar predicate holds, else the second, and returns its results.");
  rows.Add(kSwitch, "switch", Rule::kBranch, {kSlot}, {}, Set::kAll,
           "Runs the region at `index`, of one or more, and returns its results.");
  rows.Add(kWhile, "while", Rule::kLoop, {{"state", OperandKind::kAny, true}}, {}, Set::kAll,
           "While the first region yields true for the state, the second gives the next state. Returns the last.");
  rows.Add(kEmit, "emit", Rule::kEffect, {{"value", OperandKind::kAny}}, {{Attr::kName}}, Set::kAll,
           "Streams a value to the caller under `name`.", kEffect);
  rows.Add(kCheck, "check", Rule::kEffect, {{"condition", OperandKind::kMask}}, {{Attr::kMessage}}, Set::kAll,
           "Fails the run with `message` unless the scalar condition holds.", kEffect);
  rows.Add(kStopGradient, "stop_gradient", Rule::kSame, {{"x", OperandKind::kAny}}, {}, Set::kAll,
           "x, through which no gradient passes.", kNoGradient);
}

void AddDifferentiation(Rows& rows) {
  rows.Group("Gradients inside programs");
  rows.Add(kVjp, "vjp", Rule::kVjp, {{"primals", OperandKind::kAny, true}}, {}, Set::kAll,
           "Runs its region once on `primals`, and returns its results. The values that the region captures are "
           "constants for this gradient.");
  rows.Add(
      kPullback, "pullback", Rule::kPullback,
      {{"outputs", OperandKind::kAny, true}, {"cotangents", OperandKind::kAny, true}}, {}, Set::kAll,
      "The gradient of each primal of the vjp whose results `outputs` are, for these cotangents of them; the "
      "others' are absent. A vjp may have any number of pullbacks, in loops too, and does not run again for them.");
  rows.Add(kCustomVjp, "custom_vjp", Rule::kCustomVjp, {{"primals", OperandKind::kAny, true}}, {}, Set::kAll,
           "Runs the first of two regions on the floating-point `primals`. It yields the op's results, and then "
           "residuals. For a gradient, the second takes the residuals and a cotangent for each floating-point result, "
           "and yields a gradient for each primal. To need a gradient through what the first captures is an error.");
  rows.Add(kCustomGradient, "custom_gradient", Rule::kCustomGradient, {{"values", OperandKind::kAny, true}},
           {{Attr::kCounts}}, Set::kAll,
           "What is left of a custom_vjp whose first region is inlined. `values` are counts[0] outputs, which it "
           "returns; counts[1] inputs; and captures, which must not need a gradient. The region takes the outputs, "
           "their cotangents and the inputs' gradients so far, and yields those gradients with its own added.",
           kPlumbing);
  rows.Add(kCheckpoint, "checkpoint", Rule::kCheckpoint, {}, {}, Set::kAll,
           "Runs its region, and returns its results. A gradient keeps only what the region captures, and runs it "
           "again without its effects.");

  rows.Group("Memory budgets");
  const AttrUse by_shape = Optional(Attr::kByShape);
  rows.Add(kNBytes, "nbytes", Rule::kScalar, {{"values", OperandKind::kAny, true}}, {{Attr::kCounts}, by_shape},
           Set::kAll,
           "At least the bytes that the first counts[0] values hold beyond the other values and the run's inputs. It "
           "depends on what they share, and on the server's version. With `by_shape` nothing counts as shared.",
           kPlumbing)
      .result = ResultDType::kI64;
  rows.Add(kTapeAppend, "tape_append", Rule::kTapeAppend, {kArray, kElement, {"room", OperandKind::kOffset}},
           {by_shape, Optional(Attr::kCounted)}, Set::kAll,
           "Two results: as array_append, and `room` less the bytes that this takes, as nbytes finds them. If that is "
           "negative nothing is appended. With `counted`, only the element's slot takes room.",
           kPlumbing);
  rows.Add(kKeepIf, "keep_if", Rule::kSame, {{"x", OperandKind::kAny}, {"keep", OperandKind::kMask}}, {}, Set::kAll,
           "x if the scalar `keep` holds; else zeros like x, which take no memory, or an empty array.", kPlumbing);
  rows.Add(kCheckBudget, "check_budget", Rule::kEffect,
           {{"needed", OperandKind::kOffset}, {"budget", OperandKind::kOffset}}, {}, Set::kAll,
           "Fails the run, and says how many bytes it needs, if they are more than the budget.", kEffect | kPlumbing);
}

void AddRandom(Rows& rows) {
  rows.Group("Random numbers");
  constexpr OperandInfo kKey = {"key", OperandKind::kOffset};
  rows.Add(kPhilox, "philox", Rule::kElementwise, {{"key", OperandKind::kIndex}, {"counter", OperandKind::kIndex}}, {},
           Set::kAll,
           "The first two words of Philox-4x32-10, with `counter` as the first two of its counter and zeros as the "
           "others. The first word of an i64 is its low half.",
           kPlumbing);
  rows.Add(kRandomSplit, "random_split", Rule::kIota, {kKey, {"count", OperandKind::kSize}}, {}, Set::kAll,
           "A vector of new keys. Key i is philox(key, -2 - i).", kComposite);
  rows.Add(kRandomFoldIn, "random_fold_in", Rule::kElementwise,
           {{"key", OperandKind::kIndex}, {"data", OperandKind::kIndex}}, {}, Set::kAll,
           "A new key for each value of `data`: philox(philox(key, -1), data).", kComposite);
  rows.Add(kRandomUniform, "random_uniform", Rule::kIota, {kKey, kSizes}, {{Attr::kDType}}, Set::kFloat,
           "Draws from [0, 1). Element i, in row-major order, is made of the low bits of philox(key, i): as many as "
           "the dtype's precision.",
           kComposite)
      .result = ResultDType::kAttribute;
  rows.Add(kRandomNormal, "random_normal", Rule::kIota, {kKey, kSizes}, {{Attr::kDType}}, Set::kFloat,
           "Draws from the standard normal distribution, by the Box-Muller transform.", kComposite)
      .result = ResultDType::kAttribute;
  rows.Add(kRandomIntegers, "random_integers", Rule::kIota,
           {kKey, {"low", OperandKind::kOffset}, {"high", OperandKind::kOffset}, kSizes}, {}, Set::kAll,
           "Draws from low, ..., high - 1, as the remainder of 63 random bits. There must be from 1 to 2^63 - 1 of "
           "those.",
           kComposite);
  rows.Add(kRandomCategorical, "random_categorical", Rule::kReduce, {Data("logits"), kKey},
           {kAxis, Optional(Attr::kKeepDims)}, Set::kFloat,
           "Draws positions on `axis` with the probabilities softmax(logits).", kComposite)
      .result = ResultDType::kI64;
  rows.Add(kDropout, "dropout", Rule::kSame, {kX, Data("rate"), kKey}, {}, Set::kFloat,
           "0 where a draw of random_uniform in f32 is below the scalar `rate`, from 0 to 1, and x / (1 - rate) "
           "elsewhere.",
           kComposite);
}

void AddSegments(Rows& rows) {
  rows.Group("Ragged batches");
  constexpr OperandInfo kOffsets = {"offsets", OperandKind::kIndex};
  rows.Add(kSegmentIds, "segment_ids", Rule::kIota, {kOffsets, {"size", OperandKind::kSize}}, {}, Set::kAll,
           "The segment of each of `size` rows. Segment i is the rows from offsets[i] up to offsets[i + 1]. The "
           "offsets must start at 0, never fall, and end at `size`.",
           kComposite);
  const auto reduction = [&](OpKind kind, std::string_view name, Set dtypes, std::string_view summary) {
    rows.Add(kind, name, Rule::kSegment, {Data("values"), kOffsets}, {}, dtypes, summary, kComposite);
  };
  reduction(kSegmentSum, "segment_sum", Set::kNumeric, "The sum of each segment's rows of `values`.");
  reduction(kSegmentMean, "segment_mean", Set::kFloat, "The mean of each segment's rows; of none, 0.");
  reduction(kSegmentMax, "segment_max", Set::kNumeric, "The greatest of each segment's rows, as max finds it.");
}

void AddAttention(Rows& rows) {
  rows.Group("Attention");
  const std::vector<AttrUse> settings = {{Attr::kScale}, Optional(Attr::kCausal)};
  rows.Add(kAttention, "attention", Rule::kAttention, {Data("q"), Data("k"), Data("v")}, settings, Set::kFloat,
           "Two results, for q [batch..., queries, size], k [batch..., keys, size] and v [batch..., keys, width]. The "
           "first is softmax(scores) times v, where the scores are the scalar `scale` times the products of queries "
           "and keys; with `causal`, query i sees keys 0 to i. The second is each query's logsumexp of its scores, in "
           "f32 for a half type, through which no gradient passes.",
           kComposite);
  rows.Add(kAttentionGrad, "attention_grad", Rule::kAttention,
           {Data("q"), Data("k"), Data("v"), Data("y"), Data("dy"), {"logsumexp", OperandKind::kAny}}, settings,
           Set::kFloat,
           "Three results: the gradients of attention in q, k and v. `y` and `logsumexp` must be its results; a device "
           "may use them, or find them again.",
           kComposite | kPlumbing);
}

void AddInternal(Rows& rows) {
  rows.Add(kFused, "fused", Rule::kElementwise, {{"operands", OperandKind::kAny, true}}, {}, Set::kAll,
           "Runs a region of elementwise ops that cannot fail and capture nothing. The operands have one shape, which "
           "the results have too, or rank 0. Its last op and result may be a sum, prod, max or min over the last axes, "
           "or a concat of values that nothing else uses.",
           kInternal);
  rows.Add(kMatMulRow, "matmul_row", Rule::kMatMul, {Data("x1"), Data("x2"), Data("whole"), kSlot}, {kAxis},
           Set::kFloat,
           "matmul(x1, x2), for matrices, where x1 has the elements of gather(whole, index). Both `whole` and x2 come "
           "from outside the outermost loop.",
           kInternal);
  rows.Add(kMatMulAdd, "matmul_add", Rule::kMatMul, {Data("x1"), Data("x2"), Data("sum")}, {Optional(Attr::kMayWait)},
           Set::kFloat,
           "accumulate(sum, matmul(x1, x2)), for matrices. With `may_wait`, the result's elements go only to another "
           "such op until the outermost loop ends.",
           kInternal);
}

std::vector<OpInfo> MakeTable() {
  Rows rows;
  for (auto add : {AddSources, AddUnary, AddBinary, AddReductions, AddMovement, AddProducts, AddArrays, AddControl,
                   AddDifferentiation, AddRandom, AddSegments, AddAttention, AddInternal}) {
    add(rows);
  }
  return std::move(rows).Finish();
}

}  // namespace

absl::Span<const OpInfo> OpTable() {
  static const absl::NoDestructor<std::vector<OpInfo>> kTable(MakeTable());
  return *kTable;
}

std::optional<OpKind> FindOp(std::string_view name) {
  static const absl::NoDestructor<absl::flat_hash_map<std::string_view, OpKind>> kByName([] {
    absl::flat_hash_map<std::string_view, OpKind> by_name;
    for (const OpInfo& info : OpTable()) {
      if (!info.Has(kInternal)) by_name[info.name] = info.kind;
    }
    return by_name;
  }());
  const auto found = kByName->find(name);
  return found == kByName->end() ? std::nullopt : std::optional(found->second);
}

const AttrInfo& Info(Attr attr) {
  using enum AttrKind;
  static constexpr AttrInfo kAttributes[] = {
      {"value", kTensor},   {"dtype", kDType},  {"axis", kInt},        {"axes", kInts},        {"keepdims", kBool},
      {"exclusive", kBool}, {"reverse", kBool}, {"descending", kBool}, {"permutation", kInts}, {"steps", kInts},
      {"window", kInts},    {"strides", kInts}, {"pad_low", kInts},    {"pad_high", kInts},    {"dilations", kInts},
      {"groups", kInt},     {"depth", kInt},    {"name", kString},     {"message", kString},   {"counts", kInts},
      {"by_shape", kBool},  {"counted", kBool}, {"scale", kTensor},    {"causal", kBool},      {"may_wait", kBool},
  };
  static_assert(std::size(kAttributes) == static_cast<int>(Attr::kMayWait) + 1);
  return kAttributes[static_cast<int>(attr)];
}

bool Contains(DTypeSet set, DType dtype) {
  switch (set) {
    case Set::kAll:
      return true;
    case Set::kNumeric:
      return dtype != DType::kBool;
    case Set::kFloat:
      return IsFloat(dtype);
    case Set::kInteger:
      return IsInteger(dtype);
    case Set::kIntegerOrBool:
      return !IsFloat(dtype);
  }
}

std::string_view Name(DTypeSet set) {
  constexpr std::string_view kNames[] = {"any", "numeric", "floating-point", "integer", "integer or bool"};
  return kNames[static_cast<int>(set)];
}

std::string_view Name(TypeRule rule) {
  constexpr std::string_view kNames[] = {"constant",
                                         "iota",
                                         "scalar",
                                         "elementwise",
                                         "same",
                                         "reduce",
                                         "sum_to",
                                         "top_k",
                                         "take_along_axis",
                                         "matmul",
                                         "reshape",
                                         "transpose",
                                         "broadcast",
                                         "slice",
                                         "slice_update",
                                         "concat",
                                         "pad",
                                         "gather",
                                         "scatter",
                                         "conv",
                                         "conv_input_grad",
                                         "conv_weight_grad",
                                         "pool",
                                         "pool_scatter",
                                         "pool_gather",
                                         "pool_grad",
                                         "accumulate",
                                         "array_new",
                                         "array_unstack",
                                         "array_update",
                                         "array_read",
                                         "array_pop",
                                         "array_stack",
                                         "array_get",
                                         "array_dense",
                                         "branch",
                                         "loop",
                                         "vjp",
                                         "pullback",
                                         "custom_vjp",
                                         "custom_gradient",
                                         "checkpoint",
                                         "tape_append",
                                         "segment",
                                         "attention",
                                         "effect"};
  static_assert(std::size(kNames) == static_cast<int>(Rule::kEffect) + 1);
  return kNames[static_cast<int>(rule)];
}

}  // namespace eddy::ir
