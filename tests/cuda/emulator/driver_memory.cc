// The driver's functions for pools, pinned memory and copies.
#include <cuda.h>

#include <cstring>

#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/stream.h"

namespace eddy::emulator {
namespace {

struct Pool {
  size_t limit = 0;
};

CUresult CheckPool(CUmemoryPool pool) {
  return Handles<Pool>::Find(pool) ? CUDA_SUCCESS : Reject(CUDA_ERROR_INVALID_VALUE, "no such pool");
}

// A real capture would make graph nodes of allocations and frees, whose memory then belongs to the graph.
CUresult CheckMayAllocate(CUstream handle) {
  const auto stream = FindStream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (const CUresult error = ForbidCapture(*stream)) return error;
  return CheckUnsafeCall();
}

CUresult CheckOwned(CUdeviceptr address, size_t bytes) {
  if (IsOwned(address, bytes)) return CUDA_SUCCESS;
  return Reject(CUDA_ERROR_INVALID_VALUE, "the device's side is ", DescribeRange(address, bytes));
}

CUresult EnqueueCopy(void* to, const void* from, size_t bytes, Counter direction, CUstream stream) {
  if (bytes == 0) return FindStream(stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  const auto host = reinterpret_cast<uintptr_t>(direction == kCopiesToHost ? to : from);
  const auto device = reinterpret_cast<uintptr_t>(direction == kCopiesToHost ? from : to);
  if (const CUresult error = CheckOwned(device, bytes)) return error;
  // The real driver would take pageable memory, and make the copy synchronous.
  if (!IsPinned(host, bytes)) {
    return Reject(CUDA_ERROR_INVALID_VALUE, "the host's side must be pinned, but is ", DescribeRange(host, bytes));
  }
  const auto copy = [=] {
    if (CheckRange("a copy's source", from, bytes) && CheckRange("a copy's destination", to, bytes)) {
      std::memcpy(to, from, bytes);
    }
  };
  return Enqueue(stream, {.run = copy, .counter = direction});
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  EDDY_DRIVER_CALL();
  *free = FreeBytes();
  *total = TotalBytes();
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  EDDY_DRIVER_CALL();
  if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED ||
      properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE || properties->location.id != 0) {
    return Reject(CUDA_ERROR_INVALID_VALUE, "a pool must be of pinned memory on device 0");
  }
  for (const unsigned char byte : properties->reserved) {
    if (byte != 0) return Reject(CUDA_ERROR_INVALID_VALUE, "the reserved bytes must be 0");
  }
  Handles<Pool>::Create(pool).limit = properties->maxSize;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  EDDY_DRIVER_CALL();
  return Handles<Pool>::Destroy(pool) ? CUDA_SUCCESS : CheckPool(pool);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  EDDY_DRIVER_CALL();
  if (value == nullptr || attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT ||
      attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT) {
    return Reject(CUDA_ERROR_INVALID_VALUE, "the value is null, or the attribute is read-only");
  }
  return CheckPool(pool);
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t /*bytes_to_keep*/) {
  EDDY_DRIVER_CALL();
  return CheckPool(pool);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  EDDY_DRIVER_CALL();
  if (const CUresult error = CheckPool(pool)) return error;
  if (const CUresult error = CheckMayAllocate(stream)) return error;
  *address = 0;
  if (bytes == 0) return CUDA_SUCCESS;
  const size_t limit = Handles<Pool>::Find(pool)->limit;
  if (limit != 0 && (bytes > limit || TotalBytes() - FreeBytes() > limit - bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  const uintptr_t start = *address = Allocate(bytes);
  if (start == 0) return CUDA_ERROR_OUT_OF_MEMORY;
  return Enqueue(stream, {[start] { Materialize(start); }});
}

CUresult cuMemFreeAsync(CUdeviceptr start, CUstream stream) {
  EDDY_DRIVER_CALL();
  if (const CUresult error = CheckMayAllocate(stream)) return error;
  if (start == 0) return CUDA_SUCCESS;
  if (!Disown(start)) return Reject(CUDA_ERROR_INVALID_VALUE, "no allocation starts with ", DescribeRange(start, 1));
  return Enqueue(stream, {[start] { Release(start); }});
}

CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned flags) {
  EDDY_DRIVER_CALL();
  if (const CUresult error = CheckUnsafeCall()) return error;
  constexpr unsigned kFlags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  if (bytes == 0 || (flags & ~kFlags) != 0) return Reject(CUDA_ERROR_INVALID_VALUE, "no bytes, or unknown flags");
  *start = AllocatePinned(bytes);
  return *start == nullptr ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned flags) {
  EDDY_DRIVER_CALL();
  *address = reinterpret_cast<uintptr_t>(host);
  if (flags == 0 && IsPinned(*address, 1)) return CUDA_SUCCESS;
  return Reject(CUDA_ERROR_INVALID_VALUE, "the memory is not pinned, or the flags are not 0");
}

CUresult cuMemFreeHost(void* start) {
  EDDY_DRIVER_CALL();
  if (const CUresult error = CheckUnsafeCall()) return error;
  if (start == nullptr || FreePinned(start)) return CUDA_SUCCESS;
  return Reject(CUDA_ERROR_INVALID_VALUE, "no pinned allocation starts there");
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  EDDY_DRIVER_CALL();
  return EnqueueCopy(reinterpret_cast<void*>(to), from, bytes, kCopiesToDevice, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  EDDY_DRIVER_CALL();
  return EnqueueCopy(to, reinterpret_cast<const void*>(from), bytes, kCopiesToHost, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  EDDY_DRIVER_CALL();
  if (bytes == 0) return FindStream(stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  if (!IsPinned(address, bytes)) {
    if (const CUresult error = CheckOwned(address, bytes)) return error;
  }
  const auto set = [=, start = reinterpret_cast<void*>(address)] {
    if (CheckRange("a memset", start, bytes)) std::memset(start, value, bytes);
  };
  return Enqueue(stream, {set});
}

}  // extern "C"
}  // namespace eddy::emulator
