// Tensors at run time.
#ifndef EDDY_KERNELS_TENSOR_H_
#define EDDY_KERNELS_TENSOR_H_

#include <cstdint>
#include <cstring>

#include "core/ir/type.h"
#include "kernels/memory.h"

namespace eddy::kernels {

// One element of any dtype, on the host, in the low bytes. The others are 0.
struct Scalar {
  template <typename T>
  static Scalar Of(T value) {
    Scalar scalar;
    std::memcpy(&scalar.bits, &value, sizeof(T));
    return scalar;
  }
  template <typename T>
  T As() const {
    T value;
    std::memcpy(&value, &bits, sizeof(T));
    return value;
  }

  uint64_t bits = 0;
};

// A strided view of a buffer; or, with no buffer, one host value repeated, which is how scalars, sizes and zeros travel
// at no cost. Strides and the offset count elements. A stride may be negative, or 0 where an axis is broadcast. Without
// a buffer the offset and all strides are 0. The stride of an axis of size 1 means nothing.
struct Tensor {
  static Tensor Repeat(ir::DType dtype, Scalar value, const ir::Shape& shape = {}) {
    return {.dtype = dtype, .immediate = value, .shape = shape, .strides = ir::Ints(shape.size(), 0)};
  }

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return ir::ElementCount(shape); }
  int64_t bytes() const { return size() * ir::ByteWidth(dtype); }
  bool is_immediate() const { return !buffer; }

  bool HasRowMajorStrides() const {
    const int64_t *sizes = shape.data(), *steps = strides.data();
    int64_t expected = 1;
    for (int axis = rank() - 1; axis >= 0; expected *= sizes[axis--]) {
      if (sizes[axis] != 1 && steps[axis] != expected) return false;
    }
    return true;
  }
  // Whether the elements lie in a buffer in row-major order, without gaps.
  bool IsRowMajor() const { return HasRowMajorStrides() && !is_immediate(); }
  // Whether they do so for some order of the axes.
  bool IsDense() const;

  void SetRowMajorStrides() {
    if (strides.size() != shape.size()) strides.resize(shape.size());
    const int64_t* sizes = shape.data();
    int64_t* steps = strides.data();
    int64_t stride = 1;
    for (int axis = rank() - 1; axis >= 0; stride *= sizes[axis--]) steps[axis] = stride;
  }

  ir::DType dtype = ir::DType::kF32;
  Buffer buffer;
  int64_t offset = 0;
  Scalar immediate;
  ir::Shape shape;
  ir::Ints strides;
};

ir::Ints RowMajorStrides(const ir::Shape& shape);

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_TENSOR_H_
