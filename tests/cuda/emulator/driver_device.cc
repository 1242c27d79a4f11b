// The driver's functions for the device, its context and errors.
#include <cuda.h>

#include <cstdio>

#include "tests/cuda/emulator/call.h"

namespace eddy::emulator {
namespace {

struct ErrorText {
  CUresult error;
  const char* name;
  const char* description;
};

#define EDDY_ERROR(name, description) {CUDA_##name, "CUDA_" #name, description}
constexpr ErrorText kErrors[] = {
    EDDY_ERROR(SUCCESS, "no error"),
    EDDY_ERROR(ERROR_INVALID_VALUE, "invalid argument"),
    EDDY_ERROR(ERROR_OUT_OF_MEMORY, "out of memory"),
    EDDY_ERROR(ERROR_NOT_INITIALIZED, "initialization error"),
    EDDY_ERROR(ERROR_INVALID_DEVICE, "invalid device ordinal"),
    EDDY_ERROR(ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    EDDY_ERROR(ERROR_INVALID_CONTEXT, "invalid device context"),
    EDDY_ERROR(ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    EDDY_ERROR(ERROR_ECC_UNCORRECTABLE, "uncorrectable ECC error encountered"),
    EDDY_ERROR(ERROR_INVALID_HANDLE, "invalid resource handle"),
    EDDY_ERROR(ERROR_ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    EDDY_ERROR(ERROR_NOT_FOUND, "named symbol not found"),
    EDDY_ERROR(ERROR_NOT_READY, "device not ready"),
    EDDY_ERROR(ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    EDDY_ERROR(ERROR_LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    EDDY_ERROR(ERROR_LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    EDDY_ERROR(ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    EDDY_ERROR(ERROR_ASSERT, "device-side assert triggered"),
    EDDY_ERROR(ERROR_HARDWARE_STACK_ERROR, "hardware stack error"),
    EDDY_ERROR(ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    EDDY_ERROR(ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    EDDY_ERROR(ERROR_INVALID_ADDRESS_SPACE, "operation not supported on global/shared address space"),
    EDDY_ERROR(ERROR_INVALID_PC, "invalid program counter"),
    EDDY_ERROR(ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    EDDY_ERROR(ERROR_NOT_SUPPORTED, "operation not supported"),
    EDDY_ERROR(ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    EDDY_ERROR(ERROR_STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    EDDY_ERROR(ERROR_CAPTURED_EVENT, "operation not permitted on an event last recorded in a capturing stream"),
    EDDY_ERROR(ERROR_STREAM_CAPTURE_WRONG_THREAD, "attempt to terminate a thread-local capture from another thread"),
    EDDY_ERROR(ERROR_UNKNOWN, "unknown error"),
};
#undef EDDY_ERROR

CUresult Describe(CUresult error, const char* ErrorText::* field, const char** text) {
  *text = nullptr;
  for (const ErrorText& entry : kErrors) {
    if (entry.error == error) *text = entry.*field;
  }
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult CheckDevice(CUdevice device) {
  if (!ThePrimaryContext().initialized) return Reject(CUDA_ERROR_NOT_INITIALIZED, "cuInit was not called");
  // Not a violation, since the ordinal is the user's to choose.
  return device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUcontext ContextHandle() { return reinterpret_cast<CUcontext>(&ThePrimaryContext()); }

}  // namespace

extern "C" {

CUresult cuGetErrorName(CUresult error, const char** text) { return Describe(error, &ErrorText::name, text); }
CUresult cuGetErrorString(CUresult error, const char** text) { return Describe(error, &ErrorText::description, text); }

CUresult cuDriverGetVersion(int* version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  const Call call(__func__);
  if (flags != 0) return Reject(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
  Count(kViolations, 0);  // Creates the counters' file.
  ThePrimaryContext().initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  const Call call(__func__);
  *count = 1;
  return CheckDevice(0);
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  const Call call(__func__);
  *device = ordinal;
  return CheckDevice(ordinal);
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  const Call call(__func__);
  std::snprintf(name, length, "Eddy emulator");
  return CheckDevice(device);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const Call call(__func__);
  if (const CUresult error = CheckDevice(device)) return error;
  constexpr std::pair<CUdevice_attribute, int> kAttributes[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
  };
  for (const auto& [known, answer] : kAttributes) {
    if (known != attribute) continue;
    *value = answer;
    return CUDA_SUCCESS;
  }
  return Reject(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute, " is not emulated");
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const Call call(__func__);
  if (const CUresult error = CheckDevice(device)) return error;
  ++ThePrimaryContext().references;
  *context = ContextHandle();
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  const Call call(__func__);
  if (const CUresult error = CheckDevice(device)) return error;
  if (ThePrimaryContext().references == 0) return Reject(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
  --ThePrimaryContext().references;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  const Call call(__func__);
  if (const CUresult error = CheckDevice(0)) return error;
  if (context != nullptr && context != ContextHandle()) return Reject(CUDA_ERROR_INVALID_CONTEXT, "no such context");
  ContextIsCurrent() = context != nullptr;
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace eddy::emulator
