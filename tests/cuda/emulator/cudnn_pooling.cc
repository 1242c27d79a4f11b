// cuDNN's legacy functions for pooling.
#include <algorithm>
#include <cmath>

#include "tests/cuda/emulator/cudnn_handle.h"

namespace eddy::emulator {
namespace {

constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;

struct PoolingSettings {
  cudnnPoolingMode_t mode;
  bool propagates_nan;
  int64_t height = 0, width = 0, pad_h, pad_w, stride_h, stride_w;
};

struct Pooling : PoolingSettings {
  bool is_max() const { return mode == CUDNN_POOLING_MAX || mode == CUDNN_POOLING_MAX_DETERMINISTIC; }
  Element accumulator() const { return x.type == Element::kF64 ? Element::kF64 : Element::kF32; }

  // The indices in x that the element of y at `index` is made from.
  std::vector<int64_t> Window(int64_t index) const {
    const int64_t top = index / y.w % y.h * stride_h - pad_h, left = index % y.w * stride_w - pad_w;
    std::vector<int64_t> window;
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + height, x.h); ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < std::min(left + width, x.w); ++column) {
        window.push_back(x.Index(0, index / (y.h * y.w), row, column));
      }
    }
    return window;
  }

  double Divisor(size_t inside) const {
    return mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? height * width : inside;
  }

  Tensor x, y;
};

cudnnStatus_t Describe(const Call& call, cudnnHandle_t handle, cudnnPoolingDescriptor_t settings_handle,
                       cudnnTensorDescriptor_t x_handle, cudnnTensorDescriptor_t y_handle, Pooling& pooling) {
  if (const cudnnStatus_t error = CheckCudnn(call, handle)) return error;
  const auto settings = Handles<PoolingSettings>::Find(settings_handle);
  const auto x = Handles<Tensor>::Find(x_handle), y = Handles<Tensor>::Find(y_handle);
  if (!settings || !x || !y || settings->height == 0 || x->n == 0 || y->n == 0) {
    return Reject(kBad, "a descriptor does not exist, or was never set");
  }
  pooling = {*settings, *x, *y};
  if (x->type != y->type || x->n != y->n || x->c != y->c) return Reject(kBad, "the types, images or channels differ");
  const int64_t slack_h = x->h + 2 * pooling.pad_h - pooling.height, slack_w = x->w + 2 * pooling.pad_w - pooling.width;
  if (slack_h < 0 || slack_w < 0 || y->h != slack_h / pooling.stride_h + 1 || y->w != slack_w / pooling.stride_w + 1) {
    return Reject(kBad, "the output's size is not the one that the input and the window give");
  }
  const bool has_empty_windows = pooling.pad_h >= pooling.height || pooling.pad_w >= pooling.width;
  return has_empty_windows ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

double PoolWindow(const Pooling& pooling, const void* x, int64_t index) {
  const std::vector<int64_t> window = pooling.Window(index);
  double result = pooling.is_max() ? -INFINITY : 0;
  for (const int64_t at : window) {
    const double value = Load(pooling.x.type, x, at);
    if (!pooling.is_max()) {
      result = MultiplyAdd(pooling.accumulator(), value, 1, result);
    } else if (value > result || (pooling.propagates_nan && std::isnan(value))) {
      result = value;
    }
  }
  return pooling.is_max() ? result : result / pooling.Divisor(window.size());
}

// A maximum's gradient goes to the first element that equals y, so a wrong y loses it.
std::vector<double> Unpool(const Pooling& pooling, const void* x, const void* y, const void* dy) {
  const Element type = pooling.x.type;
  std::vector<double> dx(pooling.x.count());
  for (int64_t index = 0; index < pooling.y.count(); ++index) {
    const std::vector<int64_t> window = pooling.Window(index);
    const double share = Load(type, dy, index) / (pooling.is_max() ? 1 : pooling.Divisor(window.size()));
    for (const int64_t at : window) {
      if (pooling.is_max() && Load(type, x, at) != Load(type, y, index)) continue;
      dx[at] = MultiplyAdd(pooling.accumulator(), share, 1, dx[at]);
      if (pooling.is_max()) break;
    }
  }
  if (pooling.mode == CUDNN_POOLING_MAX && (pooling.stride_h < pooling.height || pooling.stride_w < pooling.width)) {
    uint64_t run = NextRun();
    for (double& sum : dx) sum = Jitter(pooling.accumulator(), sum, run++);
  }
  return dx;
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnCreatePoolingDescriptor(cudnnPoolingDescriptor_t* handle) {
  return CreateDescriptor<PoolingSettings>(__func__, handle);
}

cudnnStatus_t cudnnDestroyPoolingDescriptor(cudnnPoolingDescriptor_t handle) {
  return DestroyDescriptor<PoolingSettings>(__func__, handle);
}

cudnnStatus_t cudnnSetPooling2dDescriptor(cudnnPoolingDescriptor_t handle, cudnnPoolingMode_t mode,
                                          cudnnNanPropagation_t nan, int height, int width, int pad_h, int pad_w,
                                          int stride_h, int stride_w) {
  const Call call(__func__);
  const auto settings = Handles<PoolingSettings>::Find(handle);
  if (settings == nullptr) return Reject(kBad, "no such descriptor");
  if (std::min(pad_h, pad_w) < 0 || std::min({height, width, stride_h, stride_w}) <= 0) {
    return Reject(kBad, "a padding is negative, or a window or stride is not positive");
  }
  *settings = {mode, nan == CUDNN_PROPAGATE_NAN, height, width, pad_h, pad_w, stride_h, stride_w};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t settings, const void* alpha_pointer,
                                  cudnnTensorDescriptor_t x_handle, const void* x, const void* beta_pointer,
                                  cudnnTensorDescriptor_t y_handle, void* y) {
  const Call call(__func__);
  Pooling pooling;
  if (const cudnnStatus_t error = Describe(call, handle, settings, x_handle, y_handle, pooling)) return error;
  if (alpha_pointer == nullptr || beta_pointer == nullptr) return Reject(kBad, "alpha or beta is null");
  const double alpha = LoadScale(pooling.x, alpha_pointer), beta = LoadScale(pooling.x, beta_pointer);
  return EnqueueCudnn(handle, {{"x", x, pooling.x}}, {{"y", y, pooling.y}}, [=] {
    for (int64_t i = 0; i < pooling.y.count(); ++i) Blend(pooling.y.type, y, i, alpha, PoolWindow(pooling, x, i), beta);
  });
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t settings, const void* alpha_pointer,
                                   cudnnTensorDescriptor_t y_handle, const void* y, cudnnTensorDescriptor_t dy_handle,
                                   const void* dy, cudnnTensorDescriptor_t x_handle, const void* x,
                                   const void* beta_pointer, cudnnTensorDescriptor_t dx_handle, void* dx) {
  const Call call(__func__);
  Pooling pooling;
  if (const cudnnStatus_t error = Describe(call, handle, settings, dx_handle, dy_handle, pooling)) return error;
  if (alpha_pointer == nullptr || beta_pointer == nullptr) return Reject(kBad, "alpha or beta is null");
  // An average needs neither x nor y, whose descriptors may then be null.
  const auto matches = [&](cudnnTensorDescriptor_t given, const Tensor& gradient) {
    const auto tensor = Handles<Tensor>::Find(given);
    return tensor != nullptr ? *tensor == gradient : given == nullptr && !pooling.is_max();
  };
  if (!matches(x_handle, pooling.x) || !matches(y_handle, pooling.y)) {
    return Reject(kBad, "x or y is described unlike its gradient");
  }
  std::vector<Operand> inputs = {{"dy", dy, pooling.y}};
  if (pooling.is_max()) inputs.insert(inputs.end(), {{"x", x, pooling.x}, {"y", y, pooling.y}});
  const double alpha = LoadScale(pooling.x, alpha_pointer), beta = LoadScale(pooling.x, beta_pointer);
  return EnqueueCudnn(handle, inputs, {{"dx", dx, pooling.x}}, [=] {
    const std::vector<double> sums = Unpool(pooling, x, y, dy);
    for (size_t i = 0; i < sums.size(); ++i) Blend(pooling.x.type, dx, i, alpha, sums[i], beta);
  });
}

}  // extern "C"
}  // namespace eddy::emulator
