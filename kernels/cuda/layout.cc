#include "kernels/cuda/layout.h"

#include <algorithm>

#include "core/ir/error.h"

namespace eddy::kernels::cuda {

std::optional<int64_t> JointStride(const Tensor& x, int first, int end) {
  int64_t stride = 0, size = 1;
  for (int axis = std::min(end, x.rank()) - 1; axis >= first; size *= x.shape[axis--]) {
    if (x.shape[axis] == 1) continue;
    if (size == 1) stride = x.strides[axis];
    if (x.strides[axis] != stride * size) return std::nullopt;
  }
  return stride;
}

absl::StatusOr<Tensor> Packed(CudaStream& stream, const Tensor& x) {
  if (x.IsRowMajor() && x.offset * ir::ByteWidth(x.dtype) % kVectorBytes == 0) return x;
  Tensor copy = {.dtype = x.dtype, .shape = x.shape};
  EDDY_RETURN_IF_ERROR(stream.Allocate(copy));
  EDDY_RETURN_IF_ERROR(stream.Copy(x, copy));
  return copy;
}

absl::StatusOr<Tensor> Regrouped(CudaStream& stream, const Tensor& x, std::initializer_list<int> cuts) {
  Tensor joined = {x.dtype, x.buffer, x.offset, x.immediate};
  bool is_view = true;
  for (size_t i = 0; i <= cuts.size(); ++i) {
    const int first = i == 0 ? 0 : cuts.begin()[i - 1], end = i == cuts.size() ? x.rank() : cuts.begin()[i];
    const std::optional<int64_t> stride = JointStride(x, first, end);
    is_view &= stride.has_value();
    joined.shape.push_back(ir::ElementCount(absl::MakeConstSpan(x.shape).subspan(first, end - first)));
    joined.strides.push_back(stride.value_or(0));
  }
  if (x.size() == 0) return Tensor::Repeat(x.dtype, Scalar(), joined.shape);
  if (is_view) return joined;
  EDDY_ASSIGN_OR_RETURN(const Tensor copy, Packed(stream, x));
  return Regrouped(stream, copy, cuts);
}

Tensor WithAxesSwapped(Tensor x, int a, int b) {
  std::swap(x.shape[a], x.shape[b]);
  std::swap(x.strides[a], x.strides[b]);
  return x;
}

// Whether a result is aligned must not depend on what was donated.
bool Reuse(const Launch& launch, int operand, Tensor& result) {
  const Tensor& x = *launch.operands[operand];
  if ((launch.donated >> operand & 1) == 0 || !x.IsRowMajor() || x.offset != 0 || !x.buffer.unique() ||
      x.shape != result.shape || ir::ByteWidth(x.dtype) != ir::ByteWidth(result.dtype))
    return false;
  result.buffer = x.buffer;
  result.offset = 0;
  result.SetRowMajorStrides();
  return true;
}

absl::Status StartFrom(CudaStream& stream, const Launch& launch, int operand, Tensor& result) {
  if (Reuse(launch, operand, result)) return absl::OkStatus();
  EDDY_RETURN_IF_ERROR(stream.Allocate(result));
  return stream.Copy(*launch.operands[operand], result);
}

Tensor AsImages(Tensor x) {
  if (x.rank() == 4) return x;
  x.shape.insert(x.shape.begin() + 2, 1);
  x.strides.insert(x.strides.begin() + 2, 0);
  return x;
}

Space::Space(const Tensors& tensors, const ir::Shape& shape) : tensors_(tensors) {
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    const auto continues = [&](const Tensor* x) {
      return StrideOn(*x, axis) == StrideOn(*x, axes_.back().first) * axes_.back().size;
    };
    if (shape[axis] == 1) continue;
    if (!axes_.empty() && std::ranges::all_of(tensors_, continues)) {
      axes_.back().size *= shape[axis];
    } else {
      axes_.push_back({shape[axis], axis});
    }
  }
  if (axes_.empty()) axes_.push_back({1, -1});
}

int64_t Space::rows() const {
  int64_t rows = 1;
  for (int axis = 1; axis < rank(); ++axis) rows *= size(axis);
  return rows;
}

void Space::AddTo(Arguments& arguments, CudaStream& stream) const {
  const int axes = RankOf(variant());
  for (int axis = 0; axis < axes; ++axis) arguments.Add(size(axis));
  for (int tensor = 0; tensor < std::ssize(tensors_); ++tensor) {
    arguments.Add(stream.Address(*tensors_[tensor]));
    arguments.Add(tensors_[tensor]->immediate.bits);
    for (int axis = 0; axis < axes; ++axis) arguments.Add(stride(tensor, axis));
  }
}

}  // namespace eddy::kernels::cuda
