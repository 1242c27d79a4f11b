// NVIDIA's libraries, loaded at run time, so that one eddyd serves with or without them.
#ifndef EDDY_KERNELS_CUDA_LIBRARIES_H_
#define EDDY_KERNELS_CUDA_LIBRARIES_H_

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

// clang-format off
#define EDDY_DRIVER_FUNCTIONS(X)                                                                                    \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                                             \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                                     \
  X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease) X(cuCtxSetCurrent)                                       \
  X(cuMemGetInfo) X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolSetAttribute) X(cuMemPoolTrimTo)                \
  X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuMemHostAlloc) X(cuMemHostGetDevicePointer) X(cuMemFreeHost)      \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemsetD8Async)                                                      \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamQuery)                                      \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize)                                         \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel)                                    \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphInstantiate) X(cuGraphLaunch) X(cuGraphDestroy)            \
  X(cuGraphExecDestroy)

#define EDDY_NVRTC_FUNCTIONS(X)                                                                                     \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram)        \
  X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)

#define EDDY_CUBLASLT_FUNCTIONS(X)                                                                                  \
  X(cublasLtGetStatusName) X(cublasLtCreate) X(cublasLtDestroy)                                                     \
  X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute)                        \
  X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) X(cublasLtMatrixLayoutSetAttribute)                  \
  X(cublasLtMatmulPreferenceCreate) X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute)      \
  X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmul)

#define EDDY_CUDNN_FUNCTIONS(X)                                                                                     \
  X(cudnnGetVersion) X(cudnnGetErrorString) X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream)                        \
  X(cudnnCreateTensorDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnSetTensor4dDescriptor)                      \
  X(cudnnCreateFilterDescriptor) X(cudnnDestroyFilterDescriptor) X(cudnnSetFilter4dDescriptor)                      \
  X(cudnnCreateConvolutionDescriptor) X(cudnnDestroyConvolutionDescriptor) X(cudnnSetConvolution2dDescriptor)       \
  X(cudnnSetConvolutionGroupCount) X(cudnnSetConvolutionMathType)                                                   \
  X(cudnnGetConvolutionForwardWorkspaceSize) X(cudnnConvolutionForward)                                             \
  X(cudnnGetConvolutionBackwardDataWorkspaceSize) X(cudnnConvolutionBackwardData)                                   \
  X(cudnnGetConvolutionBackwardFilterWorkspaceSize) X(cudnnConvolutionBackwardFilter)                               \
  X(cudnnCreatePoolingDescriptor) X(cudnnDestroyPoolingDescriptor) X(cudnnSetPooling2dDescriptor)                   \
  X(cudnnPoolingForward) X(cudnnPoolingBackward)
// clang-format on

namespace eddy::kernels::cuda {

// Each member has the name and the type of a function in NVIDIA's headers. Many of those names are macros for one
// version of the function, which is then the one that is looked up.
struct Libraries {
  // Looks in `folders`, and then where the system does. The error names all that is missing. Nothing is ever unloaded.
  static absl::StatusOr<Libraries> Load(absl::Span<const std::string> folders);

#define EDDY_MEMBER(name) decltype(&::name) name = nullptr;
  EDDY_DRIVER_FUNCTIONS(EDDY_MEMBER)
  EDDY_NVRTC_FUNCTIONS(EDDY_MEMBER)
  EDDY_CUBLASLT_FUNCTIONS(EDDY_MEMBER)
  EDDY_CUDNN_FUNCTIONS(EDDY_MEMBER)
#undef EDDY_MEMBER

  // From dlopen, for cudnn-frontend, which finds its own functions.
  void* cudnn_library = nullptr;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_LIBRARIES_H_
