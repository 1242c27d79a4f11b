#include "kernels/cuda/gpu.h"

#include <algorithm>
#include <limits>

#include "core/ir/error.h"

namespace eddy::kernels::cuda {
namespace {

constexpr int kOldestDriver = 13000;
// The first with bf16.
constexpr int kOldestArchitecture = 80;

template <typename... Parts>
absl::Status Unusable(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

absl::Status OutOfMemory(std::string_view call) {
  return Error(Reason::kMemoryLimit, "the device is out of memory, in ", call);
}

// After one of these, every call in the process fails.
bool IsFatal(CUresult result) {
  constexpr CUresult kFatal[] = {CUDA_ERROR_ECC_UNCORRECTABLE,
                                 CUDA_ERROR_NVLINK_UNCORRECTABLE,
                                 CUDA_ERROR_CONTAINED,
                                 CUDA_ERROR_ILLEGAL_ADDRESS,
                                 CUDA_ERROR_LAUNCH_TIMEOUT,
                                 CUDA_ERROR_CONTEXT_IS_DESTROYED,
                                 CUDA_ERROR_ASSERT,
                                 CUDA_ERROR_HARDWARE_STACK_ERROR,
                                 CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                 CUDA_ERROR_MISALIGNED_ADDRESS,
                                 CUDA_ERROR_INVALID_ADDRESS_SPACE,
                                 CUDA_ERROR_INVALID_PC,
                                 CUDA_ERROR_LAUNCH_FAILED,
                                 CUDA_ERROR_TENSOR_MEMORY_LEAK,
                                 CUDA_ERROR_MPS_CLIENT_TERMINATED,
                                 CUDA_ERROR_EXTERNAL_DEVICE};
  return std::ranges::count(kFatal, result) > 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Gpu>> Gpu::Open(const Libraries& libraries, int ordinal, bool wraps) {
  std::unique_ptr<Gpu> gpu(new Gpu(libraries));
  EDDY_RETURN_IF_ERROR(gpu->Choose(ordinal, wraps));
  EDDY_RETURN_IF_ERROR(gpu->Start());
  return gpu;
}

Gpu::~Gpu() {
  if (pool_ != nullptr && Enter().ok()) api.cuMemPoolDestroy(pool_);
  if (context_ != nullptr) api.cuDevicePrimaryCtxRelease(device_);
}

absl::Status Gpu::Choose(int ordinal, bool wraps) {
  const CUresult started = api.cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) return Unusable("the NVIDIA driver finds no GPU");
  if (started == CUDA_ERROR_STUB_LIBRARY) return Unusable("libcuda.so.1 is a stub, and not the NVIDIA driver");
  EDDY_RETURN_IF_ERROR(Check(started, "cuInit"));
  int version = 0, count = 0;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(*this, cuDriverGetVersion, &version));
  if (version < kOldestDriver) {
    return Unusable("the NVIDIA driver is for CUDA ", version / 1000, ".", version % 1000 / 10, ", but Eddy needs ",
                    kOldestDriver / 1000);
  }
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(*this, cuDeviceGetCount, &count));
  if (wraps && count > 0) ordinal %= count;
  if (ordinal >= count) return Unusable("there is no GPU ", ordinal, ": the driver finds ", count);
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(*this, cuDeviceGet, &device_, ordinal_ = ordinal));

  char name[256] = {};
  int major = 0, minor = 0, has_pools = 0;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(*this, cuDeviceGetName, name, sizeof(name) - 1, device_));
  for (const auto& [attribute, value] : {std::pair(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major),
                                         std::pair(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor),
                                         std::pair(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, &has_pools)}) {
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(*this, cuDeviceGetAttribute, value, attribute, device_));
  }
  name_ = name;
  architecture_ = 10 * major + minor;
  if (architecture_ < kOldestArchitecture)
    return Unusable("the ", name_, " is sm_", architecture_, ", but Eddy needs sm_", kOldestArchitecture, " or later");
  return has_pools != 0 ? absl::OkStatus() : Unusable("the ", name_, " has no stream-ordered memory pools");
}

absl::Status Gpu::Start() {
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(*this, cuDevicePrimaryCtxRetain, &context_, device_));
  EDDY_RETURN_IF_ERROR(Enter());
  size_t free = 0, total = 0;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(*this, cuMemGetInfo, &free, &total));
  free_bytes_ = static_cast<int64_t>(free);
  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = ordinal_;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(*this, cuMemPoolCreate, &pool_, &properties));
  // By default, each synchronisation would give back all that is free.
  cuuint64_t kept = std::numeric_limits<cuuint64_t>::max();
  return EDDY_CUDA(*this, cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
}

absl::Status Gpu::Failure(CUresult result, std::string_view call) const {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return OutOfMemory(call);
  const char *name = nullptr, *meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  const std::string cause = absl::StrCat(call, " gave ", name != nullptr ? name : absl::StrCat("error ", result),
                                         meaning != nullptr ? absl::StrCat(" (", meaning, ")") : "");
  if (!IsFatal(result)) return absl::InternalError(cause);
  const absl::Status status = absl::UnavailableError(absl::StrCat("the GPU has failed: ", cause));
  if (on_fatal_) absl::call_once(died_, on_fatal_, status);
  return status;
}

absl::Status Gpu::Check(cublasStatus_t result, std::string_view call) const {
  if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  if (result == CUBLAS_STATUS_ALLOC_FAILED) return OutOfMemory(call);
  return {result == CUBLAS_STATUS_NOT_SUPPORTED ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal,
          absl::StrCat(call, " gave ", api.cublasLtGetStatusName(result))};
}

absl::Status Gpu::Check(cudnnStatus_t result, std::string_view call) const {
  if (result == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  if (result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    return OutOfMemory(call);
  const bool is_unsupported = CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_NOT_SUPPORTED;
  return {is_unsupported ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInternal,
          absl::StrCat(call, " gave ", api.cudnnGetErrorString(result))};
}

}  // namespace eddy::kernels::cuda
