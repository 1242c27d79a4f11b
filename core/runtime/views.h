// Rearrangements of tensors that need no kernel but a copy.
#ifndef EDDY_CORE_RUNTIME_VIEWS_H_
#define EDDY_CORE_RUNTIME_VIEWS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "core/runtime/value.h"

namespace eddy::runtime {

// These change `x` in place. The shapes must have passed the op's shape rule.
void Broadcast(Tensor& x, const ir::Shape& shape);
void Transpose(Tensor& x, const ir::Ints& permutation);
// To a view where the strides allow one, else to a copy.
absl::Status Reshape(Tensor& x, const ir::Shape& shape, kernels::Stream& stream);

// Cuts one axis down to `size` elements, `step` apart. Fails unless all of them exist.
absl::Status SliceAxis(Tensor& x, int axis, int64_t start, int64_t size, int64_t step);
// Removes one axis by picking a position on it. Errors call the axis `named_axis`.
absl::Status IndexAxis(Tensor& x, int axis, int64_t index, int named_axis);
// x[index], for an index that is in range.
Tensor Row(Tensor x, int64_t index);

// Gives `x`, which has elements, a new row-major buffer with them.
absl::Status CopyToNewBuffer(Tensor& x, kernels::Stream& stream);
// Gives `x` a row-major buffer of its own, by copying unless it has one.
absl::Status MakeWritable(Tensor& x, kernels::Stream& stream);
// The same, but the buffer may stay shared.
absl::Status MakeRowMajor(Tensor& x, kernels::Stream& stream);
// Brings a tensor of rank 0 to the host; leaves others alone.
absl::Status Settle(Tensor& x, kernels::Stream& stream);

// A tensor with these row-major bytes, which must fill the shape.
absl::StatusOr<Tensor> TensorFromBytes(ir::DType dtype, const ir::Shape& shape, std::string_view bytes,
                                       kernels::Stream& stream);
// Copies out bytes of a tensor that is row-major, empty, or an immediate of one element.
absl::Status ReadBytes(const Tensor& x, int64_t start, absl::Span<char> bytes, kernels::Stream& stream);

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_VIEWS_H_
