// cuDNN's legacy functions for convolution.
#include <algorithm>

#include "absl/types/span.h"
#include "tests/cuda/emulator/convolution.h"
#include "tests/cuda/emulator/cudnn_handle.h"
#include "tests/cuda/emulator/memory.h"

namespace eddy::emulator {
namespace {

constexpr cudnnStatus_t kOk = CUDNN_STATUS_SUCCESS;
constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;
constexpr cudnnStatus_t kUnsupported = CUDNN_STATUS_NOT_SUPPORTED;

struct Filter : Tensor {};

enum class Method { kUnimplemented, kFft, kWinograd, kAtomics, kUndilatedGemm, kGemm, kGemmWithoutWorkspace };

struct Algorithm {
  int number;
  Method method;
};

absl::Span<const Algorithm> Algorithms(Role result) {
  static constexpr Algorithm kForward[] = {
      {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, Method::kUnimplemented},
      {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, Method::kWinograd},
      {CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, Method::kFft},
      {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, Method::kWinograd},
      {CUDNN_CONVOLUTION_FWD_ALGO_FFT, Method::kFft},
      {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, Method::kUndilatedGemm},
      {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, Method::kUndilatedGemm},
      {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, Method::kGemmWithoutWorkspace},
  };
  static constexpr Algorithm kData[] = {
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, Method::kWinograd},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING, Method::kFft},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, Method::kAtomics},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, Method::kWinograd},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, Method::kFft},
      {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, Method::kGemm},
  };
  static constexpr Algorithm kFilter[] = {
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD, Method::kUnimplemented},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED, Method::kWinograd},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, Method::kAtomics},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, Method::kFft},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, Method::kAtomics},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING, Method::kFft},
      {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, Method::kGemm},
  };
  if (result == kY) return kForward;
  if (result == kX) return kData;
  return kFilter;
}

std::optional<Method> FindMethod(Role result, int number) {
  for (const Algorithm& algorithm : Algorithms(result)) {
    if (algorithm.number == number) return algorithm.method;
  }
  return std::nullopt;
}

bool Supports(const Convolution& convolution, Method method) {
  const ConvolutionSettings& settings = convolution.settings;
  const auto& [x, w, y] = convolution.tensors;
  constexpr std::array<int64_t, 2> kOnes = {1, 1};
  const bool dilated = settings.dilation != kOnes;
  if (x.type == Element::kBf16 && dilated) return false;
  const bool transformable = !dilated && settings.stride == kOnes && settings.compute == CUDNN_DATA_FLOAT &&
                             x.type != Element::kBf16 && settings.padding[0] < w.h && settings.padding[1] < w.w;
  if (method == Method::kFft) return transformable && std::max(x.h, x.w) <= 256;
  if (method == Method::kWinograd) return transformable && w.h == 3 && w.w == 3;
  if (method == Method::kUndilatedGemm) return !dilated;
  return method != Method::kUnimplemented;
}

// It depends on the math type, so the heuristic's figure holds only for the type that the heuristic named.
size_t WorkspaceBytes(const Convolution& convolution, Method method) {
  if (method == Method::kGemmWithoutWorkspace) return 0;
  return 4 * convolution.tensors[kW].count() + 100 * static_cast<int>(method) + 16 * convolution.settings.math + 1;
}

struct Descriptors {
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t x;
  cudnnFilterDescriptor_t w;
  cudnnTensorDescriptor_t y;
  cudnnConvolutionDescriptor_t settings;
  Role result;
};

cudnnStatus_t Describe(const Call& call, const Descriptors& descriptors, Convolution& convolution) {
  if (const cudnnStatus_t error = CheckCudnn(call, descriptors.handle)) return error;
  const auto x = Handles<Tensor>::Find(descriptors.x), y = Handles<Tensor>::Find(descriptors.y);
  const auto w = Handles<Filter>::Find(descriptors.w);
  const auto settings = Handles<ConvolutionSettings>::Find(descriptors.settings);
  if (!x || !w || !y || !settings || x->n == 0 || w->n == 0 || y->n == 0 || settings->stride[0] == 0) {
    return Reject(kBad, "a descriptor does not exist, or was never set");
  }
  convolution = {*settings, {*x, *w, *y}, descriptors.result};
  if (x->type != w->type || x->type != y->type) return Reject(kBad, "the tensors' types differ");
  if (x->n != y->n || x->c != w->c * settings->groups || y->c != w->n || w->n % settings->groups != 0) {
    return Reject(kBad, "the numbers of images, channels and groups do not match");
  }
  for (const int axis : {0, 1}) {
    const auto size = [&](const Tensor& tensor) { return axis == 0 ? tensor.h : tensor.w; };
    const int64_t slack = size(*x) + 2 * settings->padding[axis] - (size(*w) - 1) * settings->dilation[axis] - 1;
    if (slack < 0) return Reject(kBad, "the filter is larger than the padded input");
    const int64_t expected = slack / settings->stride[axis] + 1;
    if (size(*y) != expected) return Reject(kBad, "the output's size is ", size(*y), ", not ", expected);
  }
  const bool true_half = x->type == Element::kF16 && settings->compute == CUDNN_DATA_HALF;
  if (!true_half && settings->compute != (x->type == Element::kF64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)) {
    return kUnsupported;
  }
  // cuDNN 9 refines its codes. This one is a kind of NOT_SUPPORTED, as CUDNN_STATUS_CATEGORY tells.
  return x->type == Element::kBf16 && settings->groups != 1 ? CUDNN_STATUS_NOT_SUPPORTED_SHAPE : kOk;
}

cudnnStatus_t GetWorkspaceSize(const char* name, const Descriptors& descriptors, int algorithm, size_t* bytes) {
  const Call call(name);
  Convolution convolution;
  if (const cudnnStatus_t error = Describe(call, descriptors, convolution)) return error;
  const std::optional<Method> method = FindMethod(descriptors.result, algorithm);
  if (!method) return Reject(kBad, "no such algorithm");
  if (!Supports(convolution, *method)) return kUnsupported;
  *bytes = WorkspaceBytes(convolution, *method);
  return kOk;
}

Element Precision(const Convolution& convolution) {
  const cudnnMathType_t math = convolution.settings.math;
  if (convolution.tensors[kX].type != Element::kF32 || math == CUDNN_FMA_MATH) return Element::kF64;
  return math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION ? Element::kF16 : Element::kTf32;
}

cudnnStatus_t Execute(const char* name, const Descriptors& descriptors, int algorithm,
                      const std::array<const void*, 3>& data, const void* alpha_pointer, const void* beta_pointer,
                      void* workspace, size_t workspace_bytes) {
  const Call call(name);
  Convolution convolution;
  const cudnnStatus_t error = Describe(call, descriptors, convolution);
  if (error != kOk && CUDNN_STATUS_CATEGORY(error) != kUnsupported) return error;
  const Role result = descriptors.result;
  const std::optional<Method> method = FindMethod(result, algorithm);
  if (error != kOk || !method || !Supports(convolution, *method)) {
    return Reject(kUnsupported, "algorithm ", algorithm, " does not support this convolution");
  }
  const size_t needed = WorkspaceBytes(convolution, *method);
  if (workspace_bytes < needed) return Reject(kBad, "the workspace has ", workspace_bytes, " bytes, not ", needed);
  if (alpha_pointer == nullptr || beta_pointer == nullptr) return Reject(kBad, "alpha or beta is null");
  const Tensor tensor = convolution.tensors[result];
  const double alpha = LoadScale(tensor, alpha_pointer), beta = LoadScale(tensor, beta_pointer);

  std::vector<Operand> inputs, outputs = {{"workspace", workspace, workspace_bytes, 16}};
  constexpr const char* kNames[] = {"x", "w", "y"};
  for (const Role role : {kX, kW, kY}) {
    (role == result ? outputs : inputs).emplace_back(kNames[role], data[role], convolution.tensors[role]);
  }
  return EnqueueCudnn(descriptors.handle, inputs, outputs, [=] {
    Poison(workspace, needed);
    const std::vector<double> sums = Convolve(convolution, data, Precision(convolution));
    const uint64_t run = NextRun();
    for (size_t i = 0; i < sums.size(); ++i) {
      double sum = sums[i];
      if (method == Method::kAtomics) sum = Jitter(*ElementOf(convolution.settings.compute), sum, run + i);
      // A transform's error, made large enough to be seen.
      if (method == Method::kFft || method == Method::kWinograd) sum *= 1 + 0x1p-10;
      Blend(tensor.type, const_cast<void*>(data[result]), i, alpha, sum, beta);
    }
  });
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* handle) {
  return CreateDescriptor<Filter>(__func__, handle);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t handle) {
  return DestroyDescriptor<Filter>(__func__, handle);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t handle, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  const Call call(__func__);
  return SetTensor(Handles<Filter>::Find(handle).get(), format, type, k, c, h, w);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* handle) {
  return CreateDescriptor<ConvolutionSettings>(__func__, handle);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t handle) {
  return DestroyDescriptor<ConvolutionSettings>(__func__, handle);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t handle, int pad_h, int pad_w, int stride_h,
                                              int stride_w, int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  const Call call(__func__);
  const auto settings = Handles<ConvolutionSettings>::Find(handle);
  if (settings == nullptr) return Reject(kBad, "no such descriptor");
  if (std::min(pad_h, pad_w) < 0 || std::min({stride_h, stride_w, dilation_h, dilation_w}) <= 0) {
    return Reject(kBad, "a padding is negative, or a stride or dilation is not positive");
  }
  if (compute == CUDNN_DATA_BFLOAT16) return Reject(kBad, "bf16 is not a type to compute in");
  settings->padding = {pad_h, pad_w};
  settings->stride = {stride_h, stride_w};
  settings->dilation = {dilation_h, dilation_w};
  settings->flipped = mode == CUDNN_CONVOLUTION;
  settings->compute = compute;
  return kOk;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t handle, int groups) {
  const Call call(__func__);
  const auto settings = Handles<ConvolutionSettings>::Find(handle);
  if (settings == nullptr || groups <= 0) return Reject(kBad, "no such descriptor, or no groups");
  settings->groups = groups;
  return kOk;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t handle, cudnnMathType_t math) {
  const Call call(__func__);
  const auto settings = Handles<ConvolutionSettings>::Find(handle);
  if (settings == nullptr) return Reject(kBad, "no such descriptor");
  settings->math = math;
  return kOk;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t settings,
                                                      cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return GetWorkspaceSize(__func__, {handle, x, w, y, settings, kY}, algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t y,
                                                           cudnnConvolutionDescriptor_t settings,
                                                           cudnnTensorDescriptor_t x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm, size_t* bytes) {
  return GetWorkspaceSize(__func__, {handle, x, w, y, settings, kX}, algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                             cudnnTensorDescriptor_t y,
                                                             cudnnConvolutionDescriptor_t settings,
                                                             cudnnFilterDescriptor_t w,
                                                             cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return GetWorkspaceSize(__func__, {handle, x, w, y, settings, kW}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x,
                                      const void* x_data, cudnnFilterDescriptor_t w, const void* w_data,
                                      cudnnConvolutionDescriptor_t settings, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t y, void* y_data) {
  return Execute(__func__, {handle, x, w, y, settings, kY}, algorithm, {x_data, w_data, y_data}, alpha, beta, workspace,
                 workspace_bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t w,
                                           const void* w_data, cudnnTensorDescriptor_t y, const void* y_data,
                                           cudnnConvolutionDescriptor_t settings,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t workspace_bytes, const void* beta, cudnnTensorDescriptor_t x,
                                           void* x_data) {
  return Execute(__func__, {handle, x, w, y, settings, kX}, algorithm, {x_data, w_data, y_data}, alpha, beta, workspace,
                 workspace_bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x,
                                             const void* x_data, cudnnTensorDescriptor_t y, const void* y_data,
                                             cudnnConvolutionDescriptor_t settings,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace,
                                             size_t workspace_bytes, const void* beta, cudnnFilterDescriptor_t w,
                                             void* w_data) {
  return Execute(__func__, {handle, x, w, y, settings, kW}, algorithm, {x_data, w_data, y_data}, alpha, beta, workspace,
                 workspace_bytes);
}

}  // extern "C"
}  // namespace eddy::emulator
