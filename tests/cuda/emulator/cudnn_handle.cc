#include "tests/cuda/emulator/cudnn_handle.h"

#include <algorithm>

#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/stream.h"

namespace eddy::emulator {
namespace {

struct Cudnn {
  CUstream stream = nullptr;
};

bool Overlap(const Operand& a, const Operand& b) {
  const auto a_start = reinterpret_cast<uintptr_t>(a.start), b_start = reinterpret_cast<uintptr_t>(b.start);
  return std::max(a_start, b_start) < std::min(a_start + a.bytes, b_start + b.bytes);
}

}  // namespace

std::optional<Element> ElementOf(cudnnDataType_t type) {
  if (type == CUDNN_DATA_HALF) return Element::kF16;
  if (type == CUDNN_DATA_BFLOAT16) return Element::kBf16;
  if (type == CUDNN_DATA_FLOAT) return Element::kF32;
  if (type == CUDNN_DATA_DOUBLE) return Element::kF64;
  return std::nullopt;
}

cudnnStatus_t SetTensor(Tensor* tensor, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w) {
  if (tensor == nullptr) return Reject(CUDNN_STATUS_BAD_PARAM, "no such descriptor");
  if (std::min({n, c, h, w}) <= 0) return Reject(CUDNN_STATUS_BAD_PARAM, "the sizes are ", n, "x", c, "x", h, "x", w);
  if (format != CUDNN_TENSOR_NCHW || !ElementOf(type)) {
    return Reject(CUDNN_STATUS_NOT_SUPPORTED, "only floating types in NCHW order are emulated");
  }
  if (1.0 * n * c * h * w > INT32_MAX) return CUDNN_STATUS_NOT_SUPPORTED;
  *tensor = {*ElementOf(type), n, c, h, w};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t CheckCudnn(const Call& call, cudnnHandle_t handle) {
  if (call.CheckContext()) return StickyError() ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_NOT_INITIALIZED;
  return Handles<Cudnn>::Find(handle) ? CUDNN_STATUS_SUCCESS : Reject(CUDNN_STATUS_BAD_PARAM, "no such handle");
}

cudnnStatus_t EnqueueCudnn(cudnnHandle_t handle, const std::vector<Operand>& inputs,
                           const std::vector<Operand>& outputs, std::function<void()> run) {
  std::vector<Operand> operands = outputs;
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands[i];
    if (operand.bytes == 0) continue;
    if (operand.start == nullptr || reinterpret_cast<uintptr_t>(operand.start) % operand.alignment != 0) {
      return Reject(CUDNN_STATUS_BAD_PARAM, operand.name, " is null, or not aligned to ", operand.alignment);
    }
    for (size_t j = 0; j < std::min(i, outputs.size()); ++j) {
      if (Overlap(operand, outputs[j]))
        return Reject(CUDNN_STATUS_BAD_PARAM, operand.name, " overlaps ", outputs[j].name);
    }
  }
  auto checked_run = [operands = std::move(operands), run = std::move(run)] {
    Count(kCudnnCalls);
    for (const Operand& operand : operands) {
      if (!CheckRange(absl::StrCat("cuDNN's ", operand.name), operand.start, operand.bytes)) return;
    }
    run();
  };
  const CUresult error = Enqueue(Handles<Cudnn>::Find(handle)->stream, {std::move(checked_run)});
  return error == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

double Jitter(Element accumulator, double sum, uint64_t run) {
  return sum * (1 + run % 3 * (accumulator == Element::kF64 ? 0x1p-52 : 0x1p-23));
}

uint64_t NextRun() {
  static uint64_t runs = 0;
  return ++runs;
}

extern "C" {

size_t cudnnGetVersion() { return 92000; }

const char* cudnnGetErrorString(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return "CUDNN_STATUS_SUCCESS";
  if (status == CUDNN_STATUS_NOT_INITIALIZED) return "CUDNN_STATUS_NOT_INITIALIZED";
  if (status == CUDNN_STATUS_BAD_PARAM) return "CUDNN_STATUS_BAD_PARAM";
  if (status == CUDNN_STATUS_NOT_SUPPORTED) return "CUDNN_STATUS_NOT_SUPPORTED";
  if (status == CUDNN_STATUS_NOT_SUPPORTED_SHAPE) return "CUDNN_STATUS_NOT_SUPPORTED_SHAPE";
  if (status == CUDNN_STATUS_EXECUTION_FAILED) return "CUDNN_STATUS_EXECUTION_FAILED";
  return "CUDNN_UNKNOWN_STATUS";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const Call call(__func__);
  if (call.CheckContext() || CheckUnsafeCall()) return CUDNN_STATUS_NOT_INITIALIZED;
  Handles<Cudnn>::Create(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return DestroyDescriptor<Cudnn>(__func__, handle); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  const Call call(__func__);
  if (const cudnnStatus_t error = CheckCudnn(call, handle)) return error;
  if (FindStream(stream) == nullptr) return CUDNN_STATUS_BAD_PARAM;
  Handles<Cudnn>::Find(handle)->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  const Call call(__func__);
  if (const cudnnStatus_t error = CheckCudnn(call, handle)) return error;
  *stream = Handles<Cudnn>::Find(handle)->stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* handle) {
  return CreateDescriptor<Tensor>(__func__, handle);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t handle) {
  return DestroyDescriptor<Tensor>(__func__, handle);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t handle, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  const Call call(__func__);
  return SetTensor(Handles<Tensor>::Find(handle).get(), format, type, n, c, h, w);
}

}  // extern "C"
}  // namespace eddy::emulator
