#include "kernels/cpu/layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/ir/error.h"

namespace eddy::kernels::cpu {

Order RowMajorOrder(int rank) {
  Order order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

Order ChannelsLastOrder(int rank) {
  Order order = RowMajorOrder(rank);
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return order;
}

Order OrderOf(const Tensor& tensor) {
  Order order = RowMajorOrder(tensor.rank());
  const auto key = [&](int64_t axis) { return tensor.shape[axis] == 1 ? 0 : std::abs(tensor.strides[axis]); };
  // An insertion sort is stable without allocating.
  for (int sorted = 1; sorted < tensor.rank(); ++sorted) {
    for (int i = sorted; i > 0 && key(order[i]) < key(order[i - 1]); --i) std::swap(order[i], order[i - 1]);
  }
  return order;
}

ir::Ints DenseStrides(const ir::Shape& shape, const Order& order) {
  ir::Ints strides(shape.size());
  int64_t stride = 1;
  for (int64_t axis : order) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool HasStrides(const Tensor& tensor, const ir::Ints& strides) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != strides[axis]) return false;
  }
  return !tensor.is_immediate();
}

bool IsBroadcast(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] == 0) return true;
  }
  return false;
}

absl::Status Allocate(Stream& stream, Tensor& tensor, const Order& order) {
  EDDY_ASSIGN_OR_RETURN(tensor.buffer, stream.AllocateBytes(tensor.bytes()));
  tensor.offset = 0;
  tensor.strides = DenseStrides(tensor.shape, order);
  return absl::OkStatus();
}

bool Reuse(const Launch& launch, int operand, Tensor& result) {
  const Tensor& donor = *launch.operands[operand];
  if ((launch.donated >> operand & 1) == 0 || donor.dtype != result.dtype || donor.rank() != result.rank() ||
      !HasStrides(donor, result.strides) || !donor.buffer.unique()) {
    return false;
  }
  result.buffer = donor.buffer;
  result.offset = donor.offset;
  return true;
}

absl::StatusOr<Tensor> InOrder(Stream& stream, const Tensor& tensor, const Order& order) {
  Tensor ordered = {.dtype = tensor.dtype, .shape = tensor.shape, .strides = DenseStrides(tensor.shape, order)};
  if (HasStrides(tensor, ordered.strides)) {
    ordered.buffer = tensor.buffer;
    ordered.offset = tensor.offset;
  } else {
    EDDY_ASSIGN_OR_RETURN(ordered.buffer, stream.AllocateBytes(ordered.bytes()));
    EDDY_RETURN_IF_ERROR(stream.Copy(tensor, ordered));
  }
  return ordered;
}

Tensor WithoutRepeats(Tensor tensor) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.strides[axis] == 0) tensor.shape[axis] = std::min<int64_t>(tensor.shape[axis], 1);
  }
  return tensor;
}

absl::Status Fill(Stream& stream, const Tensor& target, Scalar value) {
  return stream.Copy(Tensor::Repeat(target.dtype, value, target.shape), target);
}

}  // namespace eddy::kernels::cpu
