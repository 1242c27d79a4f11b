// The part of NCCL's ABI that Eddy uses. Its header comes only with its 300 MB library, so the build does without, and
// tests/group/test_nccl.py holds this to the real one.
#ifndef EDDY_KERNELS_CUDA_NCCL_API_H_
#define EDDY_KERNELS_CUDA_NCCL_API_H_

#include <cuda.h>

#include <cstddef>

struct ncclComm;

namespace eddy::kernels::cuda::nccl {

enum Result : int { kSuccess = 0, kInProgress = 7 };
enum Reduction : int { kSum = 0 };
enum Type : int { kInt8 = 0, kUint8 = 1, kInt32 = 2, kInt64 = 4, kFloat32 = 7, kFloat64 = 8 };

struct UniqueId {
  char bytes[128];
};

struct Api {
  const char* (*ncclGetErrorString)(Result result);
  Result (*ncclGetUniqueId)(UniqueId* id);
  Result (*ncclCommInitRank)(ncclComm** communicator, int size, UniqueId id, int rank);
  Result (*ncclCommGetAsyncError)(ncclComm* communicator, Result* error);
  Result (*ncclCommAbort)(ncclComm* communicator);
  Result (*ncclAllReduce)(const void* from, void* to, size_t count, Type type, Reduction reduction,
                          ncclComm* communicator, CUstream stream);
};

}  // namespace eddy::kernels::cuda::nccl

#define EDDY_NCCL_FUNCTIONS(X) \
  X(ncclGetErrorString)        \
  X(ncclGetUniqueId) X(ncclCommInitRank) X(ncclCommGetAsyncError) X(ncclCommAbort) X(ncclAllReduce)

#endif  // EDDY_KERNELS_CUDA_NCCL_API_H_
