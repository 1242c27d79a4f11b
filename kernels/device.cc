#include "kernels/device.h"

#include "core/ir/error.h"

namespace eddy::kernels {

absl::Status Stream::Allocate(Tensor& tensor) {
  EDDY_ASSIGN_OR_RETURN(tensor.buffer, AllocateBytes(tensor.bytes()));
  tensor.offset = 0;
  tensor.SetRowMajorStrides();
  return absl::OkStatus();
}

absl::Status IndexOutOfRange(int64_t index, int axis, int64_t size) {
  return Error(Reason::kIndexOutOfRange, "index ", index, " is out of range for axis ", axis, " of size ", size);
}

}  // namespace eddy::kernels
