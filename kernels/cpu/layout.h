// Where a tensor's elements lie in host memory.
#ifndef EDDY_KERNELS_CPU_LAYOUT_H_
#define EDDY_KERNELS_CPU_LAYOUT_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/device.h"

namespace eddy::kernels::cpu {

// The element at index 0. That of an immediate tensor lies within the Tensor, and must only be read.
template <typename T = char>
T* Data(const Tensor& tensor) {
  if (tensor.is_immediate()) return reinterpret_cast<T*>(const_cast<Scalar*>(&tensor.immediate));
  return reinterpret_cast<T*>(static_cast<char*>(tensor.buffer.address()) +
                              tensor.offset * ir::ByteWidth(tensor.dtype));
}

// An order lists all the axes of a dense layout, from the innermost.
using Order = ir::Ints;

Order RowMajorOrder(int rank);
// For [batch, channels, space...].
Order ChannelsLastOrder(int rank);
// By the magnitude of the strides.
Order OrderOf(const Tensor& tensor);

ir::Ints DenseStrides(const ir::Shape& shape, const Order& order);
// Whether `tensor` has a buffer and, on every axis that matters, these strides.
bool HasStrides(const Tensor& tensor, const ir::Ints& strides);
// Whether some axis repeats its elements.
bool IsBroadcast(const Tensor& tensor);

// Gives a tensor that has its dtype and shape a new buffer.
absl::Status Allocate(Stream& stream, Tensor& tensor, const Order& order);
// Makes `result`, which has its strides, share the buffer of an operand, if it may and their layouts agree.
bool Reuse(const Launch& launch, int operand, Tensor& result);

// The tensor itself if it has that layout, or else a copy that does.
absl::StatusOr<Tensor> InOrder(Stream& stream, const Tensor& tensor, const Order& order);
// The view in which each broadcast axis has size 1.
Tensor WithoutRepeats(Tensor tensor);

absl::Status Fill(Stream& stream, const Tensor& target, Scalar value = {});

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_LAYOUT_H_
