// Shapes and types.
#ifndef EDDY_CORE_IR_TYPE_H_
#define EDDY_CORE_IR_TYPE_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/ir/dtype.h"

namespace eddy::ir {

// The size of an axis: static if it is not negative, kUnknown, or else a symbol. Axes with one symbol are equal at run
// time. At run time every size is static, so one set of shape rules serves the verifier and the interpreter.
using Dim = int64_t;
inline constexpr Dim kUnknown = -1;

constexpr bool IsStatic(Dim dim) { return dim >= 0; }
constexpr bool IsSymbol(Dim dim) { return dim < kUnknown; }

using Ints = absl::InlinedVector<int64_t, 6>;
using Shape = Ints;

inline constexpr int kMaxRank = 32;
// Small enough that a count of bytes, or the sum of a few, cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 56;
inline constexpr int kMaxArrayDepth = 256;

// Fails if the rank is too high, or the product of the static sizes other than 0 passes kMaxElements.
absl::Status CheckShapeFits(absl::Span<const Dim> shape);

// For a static shape that fits.
inline int64_t ElementCount(absl::Span<const Dim> shape) {
  int64_t count = 1;
  for (Dim dim : shape) count *= dim;
  return count;
}

// As "[2, ?]".
std::string ShapeToString(absl::Span<const Dim> shape);

// A tensor type inside `depth` levels of array. After inference a tensor's sizes are static or symbols; an array's
// kUnknown says that its elements may differ in that size.
struct Type {
  DType dtype = DType::kF32;
  Shape shape;
  int depth = 0;

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_array() const { return depth > 0; }
  bool is_tensor() const { return depth == 0; }
  bool is_scalar() const { return is_tensor() && shape.empty(); }
  Type Element() const { return {dtype, shape, depth - 1}; }

  // Whether the two differ at most in their sizes.
  bool SameKind(const Type& other) const {
    return dtype == other.dtype && depth == other.depth && shape.size() == other.shape.size();
  }
  // Whether a value could have both types.
  bool CompatibleWith(const Type& other) const;

  friend bool operator==(const Type&, const Type&) = default;
};

// As "array<f32[2, ?]>".
std::string ToString(const Type& type);

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_TYPE_H_
