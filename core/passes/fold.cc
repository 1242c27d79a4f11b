#include "core/passes/fold.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <string>

#include "kernels/element_functions.h"

namespace eddy::passes {
namespace {

using ir::DType;
using ir::Literal;
using ir::Op;
using ir::Value;
using enum ir::OpKind;

template <typename T>
T Element(const Value* constant) {
  T element;
  std::memcpy(&element, ir::ScalarConstant(constant)->bytes().data(), sizeof(T));
  return element;
}

template <typename T>
std::optional<Literal> AsLiteral(DType dtype, T element) {
  const absl::StatusOr<Literal> literal =
      Literal::FromBytes(dtype, {}, std::string(reinterpret_cast<const char*>(&element), sizeof(T)));
  return literal.ok() ? std::optional(*literal) : std::nullopt;
}

template <typename T>
std::optional<Literal> Evaluate(const Op& op) {
  const DType dtype = op.result()->type.dtype;
  const T first = Element<T>(op.operands[0]), last = Element<T>(op.operands.back());
  if (op.kind == kCast)
    return ir::VisitDType(dtype, [&]<typename To>() { return AsLiteral(dtype, kernels::Convert<To>(first)); });
  if (kernels::Rejects(op.kind, last)) return std::nullopt;
  return kernels::VisitElementFunction(op.kind, [&]<typename Function>(Function) -> std::optional<Literal> {
    if constexpr (std::invocable<Function, T>) return AsLiteral(dtype, Function()(first));
    if constexpr (std::invocable<Function, T, T>) return AsLiteral(dtype, Function()(first, last));
    return std::nullopt;
  });
}

Value* FoldConstants(ir::Builder& b, const Op& op) {
  if (op.kind == kSelect || ir::IsPinnedToDevice(op)) return nullptr;
  const DType dtype = op.operands[0]->type.dtype;
  const std::optional<Literal> literal = dtype == DType::kI64   ? Evaluate<int64_t>(op)
                                         : dtype == DType::kF32 ? Evaluate<float>(op)
                                         : dtype == DType::kF64 ? Evaluate<double>(op)
                                                                : std::nullopt;
  // As a size, the constant -1 means something that a computed one does not.
  if (!literal.has_value() || (literal->dtype() == DType::kI64 && literal->IntAt(0) < 0)) return nullptr;
  // An op that makes a NaN or an infinity stays, so that a checked call can name it.
  const auto is_finite = [](const Value* operand) { return std::isfinite(ir::ScalarConstant(operand)->FloatAt(0)); };
  const double number = literal->FloatAt(0);
  if (std::isnan(number) || (std::isinf(number) && std::ranges::all_of(op.operands, is_finite))) return nullptr;
  return b.Constant(*literal);
}

bool Is(const Value* value, double number) {
  const Literal* constant = ir::ScalarConstant(value);
  return constant != nullptr && constant->FloatAt(0) == number;
}

Value* FoldScalar(const Op& op) {
  Value* first = op.operands[0];
  Value* last = op.operands.back();
  if (op.kind == kMultiply) return Is(last, 1) ? first : Is(first, 1) ? last : nullptr;
  if (op.kind == kDivide) return Is(last, 1) ? first : nullptr;
  // For a float, adding 0 changes a negative zero.
  if (op.kind == kAdd && !ir::IsFloat(first->type.dtype)) return Is(last, 0) ? first : Is(first, 0) ? last : nullptr;
  return nullptr;
}

Value* Made(const Value* value, ir::OpKind kind) {
  return value->op != nullptr && value->op->kind == kind ? value->op->operands[0] : nullptr;
}

// Beside another tensor, a scalar need not be broadcast.
void UseScalars(Op& op) {
  for (Value*& operand : op.operands) {
    Value* source = Made(operand, kBroadcast);
    const auto proves_shape = [&](const Value* other) {
      return other != operand && other->type.shape == operand->type.shape;
    };
    if (source != nullptr && source->type.is_scalar() && std::ranges::any_of(op.operands, proves_shape))
      operand = source;
  }
}

Value* FoldTranspose(Op& op) {
  if (Value* source = Made(op.operands[0], kTranspose)) {
    ir::Ints permutation = op.List(ir::Attr::kPermutation);
    for (int64_t& axis : permutation) axis = op.operands[0]->op->List(ir::Attr::kPermutation)[axis];
    op.Set(ir::Attr::kPermutation, std::move(permutation));
    op.operands[0] = source;
  }
  return std::ranges::is_sorted(op.List(ir::Attr::kPermutation)) ? op.operands[0] : nullptr;
}

// Whether the size operands are those that the first operand has.
bool KeepsShape(const Op& op) {
  return std::ranges::equal(op.SizeOperands(), op.operands[0]->type.shape, [](const Value* size, ir::Dim dim) {
    const Literal* constant = ir::ScalarConstant(size);
    return constant != nullptr ? ir::IsStatic(dim) && constant->IntAt(0) == dim : size->as_size == dim;
  });
}

}  // namespace

Value* Fold(ir::Builder& b, Op& op) {
  switch (op.kind) {
    case kBroadcastSize:
      return op.operands[0] == op.operands[1] && Made(op.operands[0], kSize) != nullptr ? op.operands[0] : nullptr;
    case kBroadcast:
    case kReshape:
    case kSumTo:
      return KeepsShape(op) ? op.operands[0] : nullptr;
    case kTranspose:
      return FoldTranspose(op);
    default:
      break;
  }
  if (op.info().rule != ir::TypeRule::kElementwise) return nullptr;
  if (!op.result()->type.is_scalar()) {
    UseScalars(op);
    return nullptr;
  }
  return std::ranges::all_of(op.operands, ir::ScalarConstant) ? FoldConstants(b, op) : FoldScalar(op);
}

}  // namespace eddy::passes
