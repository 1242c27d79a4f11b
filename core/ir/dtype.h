// The types of a tensor's elements.
#ifndef EDDY_CORE_IR_DTYPE_H_
#define EDDY_CORE_IR_DTYPE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace eddy::ir {

enum class DType : uint8_t { kBool, kI8, kU8, kI32, kI64, kF16, kBF16, kF32, kF64 };

inline constexpr std::array kAllDTypes = {DType::kBool, DType::kI8,   DType::kU8,  DType::kI32, DType::kI64,
                                          DType::kF16,  DType::kBF16, DType::kF32, DType::kF64};

using Float16 = _Float16;
using BFloat16 = __bf16;

constexpr bool IsFloat(DType dtype) { return dtype >= DType::kF16; }
constexpr bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
constexpr bool IsInteger(DType dtype) { return dtype != DType::kBool && !IsFloat(dtype); }

// The dtype that arithmetic is done in.
constexpr DType Widened(DType dtype) { return IsHalf(dtype) ? DType::kF32 : dtype; }

constexpr int64_t ByteWidth(DType dtype) {
  constexpr int64_t kWidths[] = {1, 1, 1, 4, 8, 2, 2, 4, 8};
  return kWidths[static_cast<int>(dtype)];
}

constexpr std::string_view Name(DType dtype) {
  constexpr std::string_view kNames[] = {"bool", "i8", "u8", "i32", "i64", "f16", "bf16", "f32", "f64"};
  return kNames[static_cast<int>(dtype)];
}

constexpr std::optional<DType> FindDType(std::string_view name) {
  for (DType dtype : kAllDTypes) {
    if (Name(dtype) == name) return dtype;
  }
  return std::nullopt;
}

// The type that arithmetic on a stored T is done in: f32 for the half types.
template <typename T>
using Computed = std::conditional_t<std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>, float, T>;

// Calls `visit.operator()<T>()` with the C++ type that stores `dtype`. A stored bool is always 0 or 1.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visit) {
  switch (dtype) {
    case DType::kBool:
      return visit.template operator()<bool>();
    case DType::kI8:
      return visit.template operator()<int8_t>();
    case DType::kU8:
      return visit.template operator()<uint8_t>();
    case DType::kI32:
      return visit.template operator()<int32_t>();
    case DType::kI64:
      return visit.template operator()<int64_t>();
    case DType::kF16:
      return visit.template operator()<Float16>();
    case DType::kBF16:
      return visit.template operator()<BFloat16>();
    case DType::kF32:
      return visit.template operator()<float>();
    case DType::kF64:
      return visit.template operator()<double>();
  }
}

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_DTYPE_H_
