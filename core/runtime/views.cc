#include "core/runtime/views.h"

#include <cstring>
#include <optional>

#include "core/ir/error.h"

namespace eddy::runtime {
namespace {

// The strides under which a tensor with elements has a new shape without moving, if there are any.
std::optional<ir::Ints> ReshapedStrides(const Tensor& x, const ir::Shape& shape) {
  ir::Ints strides(shape.size(), 0);
  int target = static_cast<int>(shape.size()) - 1;
  // Each run of old axes that steps like one axis must be covered exactly by new axes.
  for (int axis = x.rank() - 1; axis >= 0;) {
    if (x.shape[axis] == 1) {
      --axis;
      continue;
    }
    const int64_t stride = x.strides[axis];
    int64_t run = 1;
    for (; axis >= 0 && (x.shape[axis] == 1 || x.strides[axis] == stride * run); --axis) run *= x.shape[axis];
    int64_t covered = 1;
    for (; covered < run; covered *= shape[target--]) strides[target] = stride * covered;
    if (covered != run) return std::nullopt;
  }
  return strides;
}

}  // namespace

absl::Status CopyToNewBuffer(Tensor& x, kernels::Stream& stream) {
  const Tensor source = {x.dtype, std::move(x.buffer), x.offset, x.immediate, x.shape, x.strides};
  EDDY_RETURN_IF_ERROR(stream.Allocate(x));
  return stream.Copy(source, x);
}

void Broadcast(Tensor& x, const ir::Shape& shape) {
  const size_t added = shape.size() - x.shape.size();
  x.strides.resize(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    x.strides[axis] = axis >= added && x.shape[axis - added] == shape[axis] ? x.strides[axis - added] : 0;
  }
  x.shape = shape;
}

void Transpose(Tensor& x, const ir::Ints& permutation) {
  const ir::Ints shape = x.shape, strides = x.strides;
  for (size_t axis = 0; axis < permutation.size(); ++axis) {
    x.shape[axis] = shape[permutation[axis]];
    x.strides[axis] = strides[permutation[axis]];
  }
}

absl::Status Reshape(Tensor& x, const ir::Shape& shape, kernels::Stream& stream) {
  if (x.size() == 0) {
    x = Tensor::Repeat(x.dtype, Scalar(), shape);
    return absl::OkStatus();
  }
  if (!x.IsRowMajor()) {
    if (std::optional<ir::Ints> strides = ReshapedStrides(x, shape)) {
      x.shape = shape;
      x.strides = *std::move(strides);
      return absl::OkStatus();
    }
    EDDY_RETURN_IF_ERROR(CopyToNewBuffer(x, stream));
  }
  x.shape = shape;
  x.SetRowMajorStrides();
  return absl::OkStatus();
}

absl::Status SliceAxis(Tensor& x, int axis, int64_t start, int64_t size, int64_t step) {
  const int64_t length = x.shape[axis];
  if (size > 0) {
    const int64_t first = start < 0 ? start + length : start;
    const __int128 last = first + __int128{size - 1} * step;
    if (first < 0 || first >= length || last < 0 || last >= length) {
      return Error(Reason::kIndexOutOfRange, "a slice of ", size, " elements from ", start, " with step ", step,
                   " is out of range for axis ", axis, " of size ", length);
    }
    x.offset += first * x.strides[axis];
    if (size > 1) x.strides[axis] *= step;
  }
  x.shape[axis] = size;
  return absl::OkStatus();
}

absl::Status IndexAxis(Tensor& x, int axis, int64_t index, int named_axis) {
  const int64_t length = x.shape[axis];
  if (index < -length || index >= length) return kernels::IndexOutOfRange(index, named_axis, length);
  x.offset += (index < 0 ? index + length : index) * x.strides[axis];
  x.shape.erase(x.shape.begin() + axis);
  x.strides.erase(x.strides.begin() + axis);
  return absl::OkStatus();
}

Tensor Row(Tensor x, int64_t index) {
  IndexAxis(x, 0, index, 0).IgnoreError();
  return x;
}

absl::Status MakeWritable(Tensor& x, kernels::Stream& stream) {
  return x.size() == 0 || (x.IsRowMajor() && x.buffer.unique()) ? absl::OkStatus() : CopyToNewBuffer(x, stream);
}

absl::Status MakeRowMajor(Tensor& x, kernels::Stream& stream) {
  return x.rank() == 0 || x.size() == 0 || x.IsRowMajor() ? absl::OkStatus() : CopyToNewBuffer(x, stream);
}

absl::Status Settle(Tensor& x, kernels::Stream& stream) {
  if (x.rank() > 0 || x.is_immediate()) return absl::OkStatus();
  Scalar scalar;
  EDDY_RETURN_IF_ERROR(stream.Read(x, 0, absl::MakeSpan(reinterpret_cast<char*>(&scalar.bits), x.bytes())));
  x.buffer = {};
  x.offset = 0;
  x.immediate = scalar;
  return absl::OkStatus();
}

absl::StatusOr<Tensor> TensorFromBytes(ir::DType dtype, const ir::Shape& shape, std::string_view bytes,
                                       kernels::Stream& stream) {
  Tensor tensor = Tensor::Repeat(dtype, Scalar(), shape);
  if (shape.empty()) {
    std::memcpy(&tensor.immediate.bits, bytes.data(), bytes.size());
  } else if (!bytes.empty()) {
    EDDY_RETURN_IF_ERROR(stream.Allocate(tensor));
    // New pages cost far more than the copy, which is all that the stream's own polling reckons with.
    constexpr size_t kPiece = size_t{2} << 20;
    for (size_t start = 0; start < bytes.size(); start += kPiece, ir::Pace())
      EDDY_RETURN_IF_ERROR(stream.Write(bytes.substr(start, kPiece), tensor, static_cast<int64_t>(start)));
  }
  return tensor;
}

absl::Status ReadBytes(const Tensor& x, int64_t start, absl::Span<char> bytes, kernels::Stream& stream) {
  if (bytes.empty()) return absl::OkStatus();
  if (!x.is_immediate()) return stream.Read(x, start, bytes);
  std::memcpy(bytes.data(), reinterpret_cast<const char*>(&x.immediate.bits) + start, bytes.size());
  return absl::OkStatus();
}

}  // namespace eddy::runtime
