// The one description of every op. The verifier, both program forms, the clients' wrappers and docs/ops.md all read it.
#ifndef EDDY_CORE_IR_OP_TABLE_H_
#define EDDY_CORE_IR_OP_TABLE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/ir/dtype.h"

namespace eddy::ir {

// Programs name ops by string, so these numbers may change. The CPU takes those from kSqrt to kSigmoid to be slow.
// clang-format off
enum class OpKind : uint8_t {
  kConstant, kIota, kSize, kBroadcastSize,
  kNegative, kAbs, kSign, kFloor, kCeil, kRound, kTrunc, kSqrt, kExp, kExpm1, kLog, kLog1p, kSin, kCos, kTan, kAsin,
  kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kErf, kSigmoid, kRelu, kIsNan, kIsFinite, kSignBit,
  kBitwiseInvert, kCast,
  kAdd, kSubtract, kMultiply, kDivide, kFloorDivide, kRemainder, kPow, kMaximum, kMinimum, kAtan2, kBitwiseAnd,
  kBitwiseOr, kBitwiseXor, kShiftLeft, kShiftRight, kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual,
  kSelect, kPhilox,
  kSum, kProd, kMax, kMin, kArgMax, kArgMin, kCumulativeSum, kCumulativeProd, kSumTo, kTopKIndices, kMatMul,
  kReshape, kTranspose, kBroadcast, kSlice, kSliceUpdate, kSliceAdd, kConcat, kGather, kScatter, kScatterAdd,
  kScatterMax,
  kConv, kConvInputGrad, kConvWeightGrad, kMaxPool, kMaxPoolScatter, kMaxPoolGather, kAvgPool, kAvgPoolGrad,
  kArrayNew, kArrayUnstack, kArraySize, kArrayRead, kArrayWrite, kArrayAppend, kArrayPop, kArrayStack,
  kAccumulate, kArrayAdd, kArrayGet, kArrayClear, kArrayDense, kArrayFill,
  kIf, kSwitch, kWhile, kEmit, kCheck, kStopGradient,
  kVjp, kPullback, kCustomVjp, kCustomGradient, kCheckpoint, kNBytes, kTapeAppend, kKeepIf, kCheckBudget,
  kRandomSplit, kRandomFoldIn, kRandomUniform, kRandomNormal, kRandomIntegers, kRandomCategorical, kDropout,
  kSegmentIds, kSegmentSum, kSegmentMean, kSegmentMax,
  kMean, kLogSumExp, kSoftmax, kLogSoftmax, kPad, kTakeAlongAxis, kArgSort, kSort, kTopK, kAttention,
  kAttentionGrad,
  kFused, kMatMulRow, kMatMulAdd,
};
// clang-format on
inline constexpr int kOpKindCount = static_cast<int>(OpKind::kMatMulAdd) + 1;

enum class Attr : uint8_t {
  kValue,
  kDType,
  kAxis,
  kAxes,
  kKeepDims,
  kExclusive,
  kReverse,
  kDescending,
  kPermutation,
  kSteps,
  kWindow,
  kStrides,
  kPadLow,
  kPadHigh,
  kDilations,
  kGroups,
  kDepth,
  kName,
  kMessage,
  kCounts,
  kByShape,
  kCounted,
  kScale,
  kCausal,
  kMayWait,
};

// In the order of the alternatives of ir::Attribute.
enum class AttrKind : uint8_t { kInt, kBool, kInts, kString, kDType, kTensor };

struct AttrInfo {
  std::string_view name;
  AttrKind kind;
};
const AttrInfo& Info(Attr attr);

// An attribute that is not required is false, or 1, or for a list what the op's summary says.
struct AttrUse {
  Attr attr;
  bool required = true;
};

// "The op's dtype" is that of its first kData, kArray or kAny operand.
enum class OperandKind : uint8_t {
  kData,     // A tensor of the op's dtype.
  kMask,     // A bool tensor.
  kIndex,    // An i64 tensor of positions.
  kOffset,   // An i64[] position.
  kSize,     // An i64[] size.
  kArray,    // An array.
  kElement,  // What the first operand is an array of.
  kAny,      // A tensor or an array.
};

// Where several operands of an op are variadic, they are equally many.
struct OperandInfo {
  std::string_view name;
  OperandKind kind;
  bool variadic = false;
};

enum class DTypeSet : uint8_t { kAll, kNumeric, kFloat, kInteger, kIntegerOrBool };
bool Contains(DTypeSet set, DType dtype);
std::string_view Name(DTypeSet set);

enum class ResultDType : uint8_t { kSame, kBool, kI64, kAttribute };

// How an op's result types follow from its operands and attributes.
enum class TypeRule : uint8_t {
  kConstant,
  kIota,
  kScalar,
  kElementwise,
  kSame,
  kReduce,
  kSumTo,
  kTopK,
  kTakeAlongAxis,
  kMatMul,
  kReshape,
  kTranspose,
  kBroadcast,
  kSlice,
  kSliceUpdate,
  kConcat,
  kPad,
  kGather,
  kScatter,
  kConv,
  kConvInputGrad,
  kConvWeightGrad,
  kPool,
  kPoolScatter,
  kPoolGather,
  kPoolGrad,
  kAccumulate,
  kArrayNew,
  kArrayUnstack,
  kArrayUpdate,
  kArrayRead,
  kArrayPop,
  kArrayStack,
  kArrayGet,
  kArrayDense,
  kBranch,
  kLoop,
  kVjp,
  kPullback,
  kCustomVjp,
  kCustomGradient,
  kCheckpoint,
  kTapeAppend,
  kSegment,
  kAttention,
  kEffect,
};
std::string_view Name(TypeRule rule);

enum Trait : uint8_t {
  kComposite = 1,   // Lowered to other ops at load, unless the device claims it.
  kEffect = 2,      // Never dropped, repeated or reordered.
  kNoGradient = 4,  // No gradient passes through it, even between floats.
  kPlumbing = 8,    // Written by autodiff and lowering rather than by people.
  kInternal = 16,   // Written for a plan, after the last verification. No program that is read or written has it.
  kInexact = 32,    // On floats it is not correctly rounded, so two devices may differ in its last bits.
};

struct OpInfo {
  OpKind kind;
  std::string_view name;
  std::string_view group;
  TypeRule rule;
  std::vector<OperandInfo> operands;
  std::vector<AttrUse> attributes;
  DTypeSet dtypes = DTypeSet::kAll;
  ResultDType result = ResultDType::kSame;
  uint8_t traits = 0;
  std::string_view summary;

  bool Has(Trait trait) const { return (traits & trait) != 0; }
};

// In the order of OpKind.
absl::Span<const OpInfo> OpTable();
inline const OpInfo& Info(OpKind kind) { return OpTable()[static_cast<int>(kind)]; }
std::optional<OpKind> FindOp(std::string_view name);

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_OP_TABLE_H_
