#include "kernels/cpu/jit/emitter.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/str_join.h"
#include "kernels/cpu/jit/source.h"

namespace eddy::kernels::cpu {
namespace {

using ir::DType;
using enum ir::OpKind;

bool IsSigned(DType dtype) { return ir::IsInteger(dtype) && dtype != DType::kU8; }
int64_t Bits(DType dtype) { return dtype == DType::kBool ? 1 : 8 * ir::ByteWidth(dtype); }

Operand Written(const Operand& like, const std::string& literal) {
  return {like.lanes == 1 ? literal : absl::StrCat("splat (", TypeName(like.dtype, 1), " ", literal, ")"), like.dtype,
          like.lanes};
}

}  // namespace

bool IsInlined(const ir::Op& op) {
  constexpr ir::OpKind kInlined[] = {
      kNegative,   kAbs,    kSign,     kFloor,         kCeil,       kRound,     kTrunc,        kSqrt,
      kRelu,       kIsNan,  kIsFinite, kBitwiseInvert, kCast,       kAdd,       kAccumulate,   kSubtract,
      kMultiply,   kDivide, kMaximum,  kMinimum,       kBitwiseAnd, kBitwiseOr, kBitwiseXor,   kShiftLeft,
      kShiftRight, kEqual,  kNotEqual, kLess,          kLessEqual,  kGreater,   kGreaterEqual, kSelect};
  if (op.results.size() != 1 || op.operands.empty() || ir::IsHalf(op.result()->type.dtype) ||
      ir::IsHalf(op.operands[0]->type.dtype))
    return false;
  if (op.kind == kFloorDivide || op.kind == kRemainder) return op.result()->type.dtype == DType::kI64;
  return std::ranges::find(kInlined, op.kind) != std::end(kInlined);
}

std::string TypeName(DType dtype, int lanes, bool in_memory) {
  const std::string element = dtype == DType::kF32 ? "float"
                              : dtype == DType::kF64
                                  ? "double"
                                  : absl::StrCat("i", in_memory ? 8 * ir::ByteWidth(dtype) : Bits(dtype));
  return lanes == 1 ? element : absl::StrCat("<", lanes, " x ", element, ">");
}

std::string Typed(const Operand& operand) {
  return absl::StrCat(TypeName(operand.dtype, operand.lanes), " ", operand.name);
}

Operand Number(const Operand& like, int number) {
  return Written(like, absl::StrCat(number, ir::IsFloat(like.dtype) ? ".0" : ""));
}

void Emitter::Require(const Operand& condition, std::string_view otherwise) {
  const std::string next = NewLabel();
  Line("br ", Typed(condition), ", label %", next, ", label %", otherwise, ", !prof !0\n", next, ":");
}

Operand Emitter::Load(std::string_view pointer, DType dtype, int lanes, const Operand* mask) {
  const std::string type = TypeName(dtype, lanes, true);
  const std::string loaded = mask == nullptr ? Let("load ", type, ", ptr ", pointer, ", align 1")
                                             : Let("call ", type, " @llvm.masked.load(ptr ", pointer, ", i32 1, ",
                                                   Typed(*mask), ", ", type, " zeroinitializer)");
  return dtype == DType::kBool ? Cast({loaded, DType::kU8, lanes}, dtype) : Operand{loaded, dtype, lanes};
}

void Emitter::Store(const Operand& value, std::string_view pointer, const Operand* mask) {
  const std::string stored = Typed(value.dtype == DType::kBool ? Cast(value, DType::kU8) : value);
  mask == nullptr ? Line("store ", stored, ", ptr ", pointer, ", align 1")
                  : Line("call void @llvm.masked.store(", stored, ", ptr ", pointer, ", i32 1, ", Typed(*mask), ")");
}

std::string Emitter::ToBits(const Operand& value) {
  const std::string whole = Let("bitcast ", Typed(value), " to i", Bits(value.dtype));
  return Bits(value.dtype) == 64 ? whole : Let("zext i", Bits(value.dtype), " ", whole, " to i64");
}

Operand Emitter::FromBits(std::string_view bits, DType dtype) {
  const std::string whole = Bits(dtype) == 64 ? std::string(bits) : Let("trunc i64 ", bits, " to i", Bits(dtype));
  return {Let("bitcast i", Bits(dtype), " ", whole, " to ", TypeName(dtype, 1)), dtype};
}

Operand Emitter::Splat(const Operand& value, int lanes) {
  if (value.lanes == lanes) return value;
  const std::string type = TypeName(value.dtype, lanes);
  const std::string first = Let("insertelement ", type, " poison, ", Typed(value), ", i64 0");
  return {Let("shufflevector ", type, " ", first, ", ", type, " poison, <", lanes, " x i32> zeroinitializer"),
          value.dtype, lanes};
}

Operand Emitter::Shuffle(const Operand& a, std::string_view b, absl::Span<const int64_t> positions) {
  return {Let("shufflevector ", Typed(a), ", ", TypeName(a.dtype, a.lanes), " ", b, ", <", positions.size(),
              " x i32> <i32 ", absl::StrJoin(positions, ", i32 "), ">"),
          a.dtype, static_cast<int>(positions.size())};
}

Operand Emitter::Pick(const Operand& x, absl::Span<const int64_t> positions) {
  if (x.lanes == 1) return Splat(x, static_cast<int>(positions.size()));
  if (positions.size() == 1) return {Let("extractelement ", Typed(x), ", i64 ", positions[0]), x.dtype};
  return Shuffle(x, "poison", positions);
}

Operand Emitter::Replace(const Operand& x, absl::Span<const int64_t> positions, const Operand& part) {
  if (x.lanes == 1) return part;
  if (part.lanes == 1)
    return {Let("insertelement ", Typed(x), ", ", Typed(part), ", i64 ", positions[0]), x.dtype, x.lanes};
  std::vector<int64_t> widened(x.lanes), sources(x.lanes);
  std::iota(widened.begin(), widened.begin() + part.lanes, 0);
  std::iota(sources.begin(), sources.end(), 0);
  for (int i = 0; i < part.lanes; ++i) sources[positions[i]] = x.lanes + i;
  return Shuffle(x, Pick(part, widened).name, sources);
}

Operand Emitter::MultiplyAdd(const Operand& a, const Operand& b, const Operand& c, bool fused) {
  if (!fused || !ir::IsFloat(a.dtype)) return Add(Arithmetic(a, "fmul", "mul", b), c);
  return {Let("call ", TypeName(a.dtype, a.lanes), " @llvm.fma(", Typed(a), ", ", Typed(b), ", ", Typed(c), ")"),
          a.dtype, a.lanes};
}

Operand Emitter::Arithmetic(const Operand& a, std::string_view for_floats, std::string_view for_integers,
                            const Operand& b) {
  return {Let(ir::IsFloat(a.dtype) ? for_floats : for_integers, " ", Typed(a), ", ", b.name), a.dtype, a.lanes};
}

Operand Emitter::Intrinsic(std::string_view name, const Operand& x) {
  return {Let("call ", TypeName(x.dtype, x.lanes), " @llvm.", name, "(", Typed(x), ")"), x.dtype, x.lanes};
}

// `test` is eq, ne, lt, le, gt or ge. Only ne holds for a NaN.
Operand Emitter::Compare(const Operand& a, std::string_view test, const Operand& b) {
  const std::string_view prefix = ir::IsFloat(a.dtype)           ? (test == "ne" ? "fcmp u" : "fcmp o")
                                  : test == "eq" || test == "ne" ? "icmp "
                                  : IsSigned(a.dtype)            ? "icmp s"
                                                                 : "icmp u";
  return {Let(prefix, test, " ", Typed(a), ", ", b.name), DType::kBool, a.lanes};
}

Operand Emitter::Select(const Operand& condition, const Operand& a, const Operand& b) {
  return {Let("select ", Typed(condition), ", ", Typed(a), ", ", Typed(b)), a.dtype, a.lanes};
}

Operand Emitter::Cast(const Operand& x, DType to) {
  if (to == DType::kBool) return Compare(x, "ne", Number(x, 0));
  const std::string type = TypeName(to, x.lanes);
  const bool from_float = ir::IsFloat(x.dtype), widens = Bits(to) > Bits(x.dtype);
  if (from_float && !ir::IsFloat(to))
    return {Let("call ", type, IsSigned(to) ? " @llvm.fptosi.sat(" : " @llvm.fptoui.sat(", Typed(x), ")"), to, x.lanes};
  const std::string_view how = ir::IsFloat(to) && !from_float ? (IsSigned(x.dtype) ? "sitofp" : "uitofp")
                               : Bits(to) == Bits(x.dtype)    ? "bitcast"
                               : from_float                   ? (widens ? "fpext" : "fptrunc")
                               : widens                       ? (IsSigned(x.dtype) ? "sext" : "zext")
                                                              : "trunc";
  return {Let(how, " ", Typed(x), " to ", type), to, x.lanes};
}

Operand Emitter::Sign(const Operand& x) {
  const Operand zero = Number(x, 0);
  const Operand otherwise = Select(Compare(x, "eq", zero), zero, x);
  const Operand unless_positive = Select(Compare(x, "lt", zero), Number(x, -1), otherwise);
  return Select(Compare(x, "gt", zero), Number(x, 1), unless_positive);
}

Operand Emitter::Shift(bool left, const Operand& x, const Operand& count) {
  const Operand last = Number(x, static_cast<int>(Bits(x.dtype)) - 1);
  const Operand fits = {Let("icmp ule ", Typed(count), ", ", last.name), DType::kBool, x.lanes};
  const bool keeps_sign = !left && IsSigned(x.dtype);
  const Operand shifted = Arithmetic(x, "", left ? "shl" : keeps_sign ? "ashr" : "lshr", Select(fits, count, last));
  return keeps_sign ? shifted : Select(fits, shifted, Number(x, 0));
}

// Rounds towards minus infinity. Division by -1 is apart, because the processor traps where it overflows.
Operand Emitter::Divide(bool remainder, const Operand& a, const Operand& b) {
  const Operand zero = Number(a, 0), negates = Compare(b, "eq", Number(a, -1));
  const Operand divisor = Select(negates, Number(a, 1), b);
  const Operand rest = Arithmetic(a, "", "srem", divisor);
  const Operand signs_differ = Compare(Arithmetic(rest, "", "xor", b), "lt", zero);
  const Operand rounds = Arithmetic(Compare(rest, "ne", zero), "", "and", signs_differ);
  if (remainder) return Add(rest, Select(rounds, b, zero));
  const Operand truncated = Arithmetic(a, "", "sdiv", divisor);
  const Operand quotient = Add(truncated, Select(rounds, Number(a, -1), zero));
  return Select(negates, Arithmetic(zero, "", "sub", a), quotient);
}

Operand Emitter::Apply(const ir::Op& op, absl::Span<const Operand> operands) {
  const Operand &a = operands.front(), &b = operands.back();
  const bool real = ir::IsFloat(a.dtype);
  const auto is_nan = [&] { return Compare(a, "ne", a); };
  const auto negated = [&] {
    return real ? Operand{Let("fneg ", Typed(a)), a.dtype, a.lanes} : Arithmetic(Number(a, 0), "", "sub", a);
  };
  const auto first_if = [&](std::string_view test) {
    const Operand holds = Compare(a, test, b);
    return Select(real ? Arithmetic(holds, "", "or", is_nan()) : holds, a, b);
  };
  // clang-format off
  switch (op.kind) {
    case kNegative: return negated();
    case kAbs: return real ? Intrinsic("fabs", a) : Select(Compare(a, "lt", Number(a, 0)), negated(), a);
    case kSign: return Sign(a);
    case kFloor: return Intrinsic("floor", a);
    case kCeil: return Intrinsic("ceil", a);
    case kRound: return Intrinsic("roundeven", a);
    case kTrunc: return Intrinsic("trunc", a);
    case kSqrt: return Intrinsic("sqrt", a);
    case kRelu: return Select(Compare(a, "le", Number(a, 0)), Number(a, 0), a);
    case kIsNan: return is_nan();
    case kIsFinite: return Compare(Intrinsic("fabs", a), "lt", Written(a, "0x7FF0000000000000"));
    case kBitwiseInvert: return Arithmetic(a, "", "xor", Number(a, -1));
    case kCast: return Cast(a, op.dtype());
    case kSubtract: return Arithmetic(a, "fsub", "sub", b);
    case kMultiply: return Arithmetic(a, "fmul", "mul", b);
    case kDivide: return Arithmetic(a, "fdiv", "", b);
    case kFloorDivide: return Divide(false, a, b);
    case kRemainder: return Divide(true, a, b);
    case kMaximum: return first_if("ge");
    case kMinimum: return first_if("le");
    case kBitwiseAnd: return Arithmetic(a, "", "and", b);
    case kBitwiseOr: return Arithmetic(a, "", "or", b);
    case kBitwiseXor: return Arithmetic(a, "", "xor", b);
    case kShiftLeft: return Shift(true, a, b);
    case kShiftRight: return Shift(false, a, b);
    case kEqual: return Compare(a, "eq", b);
    case kNotEqual: return Compare(a, "ne", b);
    case kLess: return Compare(a, "lt", b);
    case kLessEqual: return Compare(a, "le", b);
    case kGreater: return Compare(a, "gt", b);
    case kGreaterEqual: return Compare(a, "ge", b);
    case kSelect: return Select(a, operands[1], b);
    default: return Add(a, b);
  }
  // clang-format on
}

}  // namespace eddy::kernels::cpu
