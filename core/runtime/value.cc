#include "core/runtime/value.h"

namespace eddy::runtime {

Value ZerosLike(const Value& value) {
  const ir::Type type = TypeOf(value);
  if (type.is_array()) return Array(type.dtype, type.depth, type.shape);
  return Tensor::Repeat(type.dtype, Scalar(), type.shape);
}

ir::Type TypeOf(const Value& value) {
  if (const auto* array = std::get_if<Array>(&value)) return array->type();
  return {std::get<Tensor>(value).dtype, std::get<Tensor>(value).shape};
}

}  // namespace eddy::runtime
