#include <cstddef>
#include <type_traits>

#include "kernels/cpu/rows.h"
#include "kernels/element_functions.h"

namespace eddy::kernels::cpu {
namespace {

template <typename T, typename Function>
bool UnaryRow(const RowInput* inputs, void* output, int64_t count) {
  const T* x = static_cast<const T*>(inputs[0].data);
  auto* y = static_cast<std::invoke_result_t<Function, T>*>(output);
  const int64_t step = inputs[0].repeats ? 0 : 1;
  for (int64_t i = 0; i < count; ++i) y[i] = Function()(x[i * step]);
  return true;
}

template <typename T, typename Function>
bool BinaryRow(const RowInput* inputs, void* output, int64_t count) {
  const T* a = static_cast<const T*>(inputs[0].data);
  const T* b = static_cast<const T*>(inputs[1].data);
  auto* y = static_cast<std::invoke_result_t<Function, T, T>*>(output);
  const int64_t a_step = inputs[0].repeats ? 0 : 1, b_step = inputs[1].repeats ? 0 : 1;
  for (int64_t i = 0; i < count; ++i) y[i] = Function()(a[i * a_step], b[i * b_step]);
  return true;
}

template <typename T, T (*kFunction)(T, T), ir::OpKind kKind>
bool CheckedRow(const RowInput* inputs, void* output, int64_t count) {
  const T* a = static_cast<const T*>(inputs[0].data);
  const T* b = static_cast<const T*>(inputs[1].data);
  for (int64_t i = 0; i < count; ++i) {
    const T second = b[inputs[1].repeats ? 0 : i];
    if (Rejects(kKind, second)) return false;
    static_cast<T*>(output)[i] = kFunction(a[inputs[0].repeats ? 0 : i], second);
  }
  return true;
}

template <typename T>
RowFunction ScalarRowOf(ir::OpKind kind) {
  using enum ir::OpKind;
  if constexpr (Whole<T>) {
    if (kind == kFloorDivide) return CheckedRow<T, FloorDivide<T>, kFloorDivide>;
    if (kind == kRemainder) return CheckedRow<T, Remainder<T>, kRemainder>;
    if (kind == kPow) return CheckedRow<T, Power<T>, kPow>;
  }
  return VisitElementFunction(kind, []<typename Function>(Function) -> RowFunction {
    if constexpr (std::is_invocable_v<Function, T>) return UnaryRow<T, Function>;
    if constexpr (std::is_invocable_v<Function, T, T>) return BinaryRow<T, Function>;
    return nullptr;
  });
}

template <typename To>
struct ConvertTo {
  To operator()(auto from) const { return Convert<To>(from); }
};

}  // namespace

RowFunction ScalarRow(ir::OpKind kind, ir::DType dtype) {
  return ir::VisitDType(dtype, [&]<typename T>() -> RowFunction {
    if constexpr (std::is_same_v<T, ir::Computed<T>>) return ScalarRowOf<T>(kind);
    return nullptr;
  });
}

RowFunction CastRow(ir::DType from, ir::DType to) {
  return ir::VisitDType(from, [&]<typename From>() {
    return ir::VisitDType(to, []<typename To>() -> RowFunction { return UnaryRow<From, ConvertTo<To>>; });
  });
}

}  // namespace eddy::kernels::cpu
