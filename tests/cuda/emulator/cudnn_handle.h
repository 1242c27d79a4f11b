// What cuDNN's operations share: the handle, tensors, and the way to queue work.
#ifndef EDDY_TESTS_CUDA_EMULATOR_CUDNN_HANDLE_H_
#define EDDY_TESTS_CUDA_EMULATOR_CUDNN_HANDLE_H_

#include <cudnn.h>

#include <functional>
#include <optional>
#include <vector>

#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/elements.h"

namespace eddy::emulator {

std::optional<Element> ElementOf(cudnnDataType_t type);

// Dense, in NCHW order. All sizes are 0 until the descriptor is set.
struct Tensor {
  bool operator==(const Tensor&) const = default;
  int64_t count() const { return n * c * h * w; }
  int64_t Index(int64_t in, int64_t ic, int64_t ih, int64_t iw) const { return ((in * c + ic) * h + ih) * w + iw; }

  Element type = Element::kF32;
  int64_t n = 0, c = 0, h = 0, w = 0;
};

cudnnStatus_t SetTensor(Tensor* tensor, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w);

// Reads alpha or beta, which are floats unless the data is double.
inline double LoadScale(const Tensor& data, const void* scale) {
  return Load(data.type == Element::kF64 ? Element::kF64 : Element::kF32, scale, 0);
}

// Memory that an operation reads or writes.
struct Operand {
  Operand(const char* name, const void* start, size_t bytes, size_t alignment)
      : name(name), start(start), bytes(bytes), alignment(alignment) {}
  Operand(const char* name, const void* start, const Tensor& tensor)
      : Operand(name, start, tensor.count() * SizeOf(tensor.type), SizeOf(tensor.type)) {}

  const char* name;
  const void* start;
  size_t bytes;
  size_t alignment;
};

// Checks the context and the handle.
cudnnStatus_t CheckCudnn(const Call& call, cudnnHandle_t handle);

// Queues `run` on the stream of a checked handle. No output, such as a workspace, may overlap another operand. `run`
// is called only if all of them are then in reach of the device.
cudnnStatus_t EnqueueCudnn(cudnnHandle_t handle, const std::vector<Operand>& inputs,
                           const std::vector<Operand>& outputs, std::function<void()> run);

// Changes a sum by a few units in the last place of `accumulator`, differently for each `run`.
double Jitter(Element accumulator, double sum, uint64_t run);
uint64_t NextRun();

template <typename T, typename Handle>
cudnnStatus_t CreateDescriptor(const char* name, Handle* handle) {
  const Call call(name);
  Handles<T>::Create(handle);
  return CUDNN_STATUS_SUCCESS;
}

template <typename T>
cudnnStatus_t DestroyDescriptor(const char* name, const void* handle) {
  const Call call(name);
  if (handle == nullptr || Handles<T>::Destroy(handle)) return CUDNN_STATUS_SUCCESS;
  return Reject(CUDNN_STATUS_BAD_PARAM, "no such descriptor");
}

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_CUDNN_HANDLE_H_
