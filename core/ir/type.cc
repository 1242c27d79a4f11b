#include "core/ir/type.h"

#include "absl/strings/str_join.h"
#include "core/ir/error.h"

namespace eddy::ir {

absl::Status CheckShapeFits(absl::Span<const Dim> shape) {
  if (shape.size() > kMaxRank) {
    return Error(Reason::kLimitExceeded, "rank ", shape.size(), " is above the limit of ", kMaxRank);
  }
  int64_t count = 1;
  for (Dim dim : shape) {
    if (dim > 0 && (__builtin_mul_overflow(count, dim, &count) || count > kMaxElements)) {
      return Error(Reason::kSizeOverflow, "the product of the sizes ", ShapeToString(shape), " overflows");
    }
  }
  return absl::OkStatus();
}

std::string ShapeToString(absl::Span<const Dim> shape) {
  const auto append = [](std::string* out, Dim dim) { *out += IsStatic(dim) ? absl::StrCat(dim) : "?"; };
  return absl::StrCat("[", absl::StrJoin(shape, ", ", append), "]");
}

bool Type::CompatibleWith(const Type& other) const {
  if (!SameKind(other)) return false;
  for (int axis = 0; axis < rank(); ++axis) {
    if (IsStatic(shape[axis]) && IsStatic(other.shape[axis]) && shape[axis] != other.shape[axis]) return false;
  }
  return true;
}

std::string ToString(const Type& type) {
  std::string text;
  for (int level = 0; level < type.depth; ++level) text += "array<";
  absl::StrAppend(&text, Name(type.dtype), ShapeToString(type.shape), std::string(type.depth, '>'));
  return text;
}

}  // namespace eddy::ir
