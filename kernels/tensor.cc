#include "kernels/tensor.h"

#include <algorithm>

namespace eddy::kernels {

bool Tensor::IsDense() const {
  if (IsRowMajor()) return true;
  int64_t expected = 1;
  for (int64_t left = rank() - std::ranges::count(shape, 1); left > 0; --left) {
    int axis = 0;
    while (axis < rank() && (shape[axis] == 1 || strides[axis] != expected)) ++axis;
    if (axis == rank() || shape[axis] == 0) return false;
    expected *= shape[axis];
  }
  return !is_immediate();
}

ir::Ints RowMajorStrides(const ir::Shape& shape) {
  ir::Ints strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

}  // namespace eddy::kernels
