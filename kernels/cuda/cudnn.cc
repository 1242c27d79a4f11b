#include "kernels/cuda/cudnn.h"

#include <algorithm>
#include <limits>

#include "core/ir/error.h"
#include "kernels/cuda/layout.h"

namespace eddy::kernels::cuda {
namespace {

using enum ir::OpKind;

cudnnDataType_t TypeOf(ir::DType dtype) {
  using enum ir::DType;
  return dtype == kF16    ? CUDNN_DATA_HALF
         : dtype == kBF16 ? CUDNN_DATA_BFLOAT16
         : dtype == kF32  ? CUDNN_DATA_FLOAT
                          : CUDNN_DATA_DOUBLE;
}

bool Fits(const ir::Shape& shape) { return ir::ElementCount(shape) <= std::numeric_limits<int>::max(); }

LibraryCalls::Key KeyOf(LibraryCalls::Kind kind, const ir::Op& op, ir::DType dtype, const ir::Shape& x,
                        const SlidingWindow& window) {
  LibraryCalls::Key key = {kind, static_cast<int64_t>(op.kind), static_cast<int64_t>(dtype), x[0], x[1]};
  for (const Slide& s : {window.height, window.width})
    key.insert(key.end(), {s.input, s.window, s.stride, s.dilation, s.pad_low});
  return key;
}

// From images x to images y.
class ImageCall : public LibraryCall {
 protected:
  ImageCall(const Gpu& gpu, ir::OpKind kind, ir::DType dtype)
      : gpu_(gpu),
        kind_(kind),
        dtype_(dtype),
        x_(gpu.api.cudnnDestroyTensorDescriptor),
        y_(gpu.api.cudnnDestroyTensorDescriptor) {}

  absl::Status DescribeImages(const ir::Shape& x, const ir::Shape& y) {
    for (const auto& [descriptor, shape] : {std::pair(&x_, &x), std::pair(&y_, &y)}) {
      EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnCreateTensorDescriptor, descriptor->out()));
      EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnSetTensor4dDescriptor, *descriptor, CUDNN_TENSOR_NCHW, TypeOf(dtype_),
                                     (*shape)[0], (*shape)[1], (*shape)[2], (*shape)[3]));
    }
    return absl::OkStatus();
  }

  const Gpu& gpu_;
  const ir::OpKind kind_;
  const ir::DType dtype_;
  const void *const one_ = ScalingFactor(dtype_, true), *const zero_ = ScalingFactor(dtype_, false);
  Owned<cudnnTensorDescriptor_t> x_, y_;
};

// The algorithms are the direct ones that are deterministic. Those by Winograd or FFT would turn infinities into NaN.
class Convolution final : public ImageCall {
 public:
  Convolution(const Gpu& gpu, ir::OpKind kind, ir::DType dtype)
      : ImageCall(gpu, kind, dtype),
        w_(gpu.api.cudnnDestroyFilterDescriptor),
        settings_(gpu.api.cudnnDestroyConvolutionDescriptor) {}

  absl::Status Plan(Handles& handles, const ConvolutionShapes& shapes, const SlidingWindow& window, bool allows_tf32) {
    const auto& [x, w, y] = shapes;
    const Slide &height = window.height, &width = window.width;
    EDDY_RETURN_IF_ERROR(DescribeImages(x, y));
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnCreateFilterDescriptor, w_.out()));
    EDDY_RETURN_IF_ERROR(
        EDDY_CUDA(gpu_, cudnnSetFilter4dDescriptor, w_, TypeOf(dtype_), CUDNN_TENSOR_NCHW, w[0], w[1], w[2], w[3]));
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnCreateConvolutionDescriptor, settings_.out()));
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnSetConvolution2dDescriptor, settings_, height.pad_low, width.pad_low,
                                   height.stride, width.stride, height.dilation, width.dilation,
                                   CUDNN_CROSS_CORRELATION, TypeOf(ir::Widened(dtype_))));
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnSetConvolutionGroupCount, settings_, x[1] / w[1]));
    // The default allows TF32.
    const cudnnMathType_t math = ir::IsHalf(dtype_)                          ? CUDNN_TENSOR_OP_MATH
                                 : dtype_ == ir::DType::kF32 && !allows_tf32 ? CUDNN_FMA_MATH
                                                                             : CUDNN_DEFAULT_MATH;
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnSetConvolutionMathType, settings_, math));
    EDDY_ASSIGN_OR_RETURN(const cudnnHandle_t handle, handles.cudnn());
    const absl::Status status = MeasureWorkspace(handle);
    if (kind_ != kConv || (status.ok() ? workspace_bytes_ <= kLargestWorkspace : !absl::IsUnimplemented(status)))
      return status;
    // This one needs no workspace.
    forward_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    return MeasureWorkspace(handle);
  }

  absl::Status Run(Handles& handles, absl::Span<char* const> at) const override {
    EDDY_ASSIGN_OR_RETURN(const cudnnHandle_t handle, handles.cudnn());
    if (kind_ == kConv) {
      return EDDY_CUDA(gpu_, cudnnConvolutionForward, handle, one_, x_, at[0], w_, at[1], settings_, forward_, at[3],
                       workspace_bytes_, zero_, y_, at[2]);
    }
    if (kind_ == kConvInputGrad) {
      return EDDY_CUDA(gpu_, cudnnConvolutionBackwardData, handle, one_, w_, at[1], y_, at[0], settings_, kForInput,
                       at[3], workspace_bytes_, zero_, x_, at[2]);
    }
    return EDDY_CUDA(gpu_, cudnnConvolutionBackwardFilter, handle, one_, x_, at[0], y_, at[1], settings_, kForWeights,
                     at[3], workspace_bytes_, zero_, w_, at[2]);
  }

 private:
  static constexpr int64_t kLargestWorkspace = 1 << 30;
  static constexpr auto kForInput = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
  static constexpr auto kForWeights = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

  // This is also how the library says whether an algorithm suits.
  absl::Status MeasureWorkspace(cudnnHandle_t handle) {
    size_t bytes = 0;
    EDDY_RETURN_IF_ERROR(kind_ == kConv ? EDDY_CUDA(gpu_, cudnnGetConvolutionForwardWorkspaceSize, handle, x_, w_,
                                                    settings_, y_, forward_, &bytes)
                         : kind_ == kConvInputGrad ? EDDY_CUDA(gpu_, cudnnGetConvolutionBackwardDataWorkspaceSize,
                                                               handle, w_, y_, settings_, x_, kForInput, &bytes)
                                                   : EDDY_CUDA(gpu_, cudnnGetConvolutionBackwardFilterWorkspaceSize,
                                                               handle, x_, y_, settings_, w_, kForWeights, &bytes));
    workspace_bytes_ = static_cast<int64_t>(bytes);
    return absl::OkStatus();
  }

  Owned<cudnnFilterDescriptor_t> w_;
  Owned<cudnnConvolutionDescriptor_t> settings_;
  cudnnConvolutionFwdAlgo_t forward_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
};

class AveragePooling final : public ImageCall {
 public:
  AveragePooling(const Gpu& gpu, ir::OpKind kind, ir::DType dtype)
      : ImageCall(gpu, kind, dtype), settings_(gpu.api.cudnnDestroyPoolingDescriptor) {}

  absl::Status Plan(const ir::Shape& x, const ir::Shape& y, const SlidingWindow& window) {
    const Slide &height = window.height, &width = window.width;
    EDDY_RETURN_IF_ERROR(DescribeImages(x, y));
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnCreatePoolingDescriptor, settings_.out()));
    return EDDY_CUDA(gpu_, cudnnSetPooling2dDescriptor, settings_, CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
                     CUDNN_PROPAGATE_NAN, height.window, width.window, height.pad_low, width.pad_low, height.stride,
                     width.stride);
  }

  absl::Status Run(Handles& handles, absl::Span<char* const> at) const override {
    EDDY_ASSIGN_OR_RETURN(const cudnnHandle_t handle, handles.cudnn());
    if (kind_ == kAvgPool)
      return EDDY_CUDA(gpu_, cudnnPoolingForward, handle, settings_, one_, x_, at[0], zero_, y_, at[1]);
    // An average does not read forward's x and y, so their gradients stand in for them.
    return EDDY_CUDA(gpu_, cudnnPoolingBackward, handle, settings_, one_, y_, at[0], y_, at[0], x_, at[1], zero_, x_,
                     at[1]);
  }

 private:
  Owned<cudnnPoolingDescriptor_t> settings_;
};

}  // namespace

absl::StatusOr<LibraryCalls::Call> PlanConvolution(CudaStream& stream, const ir::Op& op, ir::DType dtype,
                                                   const ConvolutionShapes& shapes, const SlidingWindow& window) {
  if (!Fits(shapes.x) || !Fits(shapes.w) || !Fits(shapes.y)) return nullptr;
  LibraryCalls::Key key = KeyOf(LibraryCalls::kConvolution, op, dtype, shapes.x, window);
  key.insert(key.end(), {shapes.w[0], shapes.w[1]});
  Workshop& workshop = stream.workshop();
  return workshop.library_calls.Find(key, [&]() -> absl::StatusOr<LibraryCalls::Call> {
    EDDY_ASSIGN_OR_RETURN(Handles * handles, stream.handles());
    auto call = std::make_shared<Convolution>(*workshop.gpu, op.kind, dtype);
    EDDY_RETURN_IF_ERROR(call->Plan(*handles, shapes, window, workshop.allows_tf32));
    return call;
  });
}

absl::StatusOr<LibraryCalls::Call> PlanAveragePooling(CudaStream& stream, const ir::Op& op, const ir::Shape& x,
                                                      const ir::Shape& y, const SlidingWindow& window) {
  if (!Fits(x) || !Fits(y) || std::max(x[0], x[1]) > kMostAlongGridAxis) return nullptr;
  const ir::DType dtype = op.result()->type.dtype;
  Workshop& workshop = stream.workshop();
  return workshop.library_calls.Find(KeyOf(LibraryCalls::kPooling, op, dtype, x, window),
                                     [&]() -> absl::StatusOr<LibraryCalls::Call> {
                                       auto call = std::make_shared<AveragePooling>(*workshop.gpu, op.kind, dtype);
                                       EDDY_RETURN_IF_ERROR(call->Plan(x, y, window));
                                       return call;
                                     });
}

}  // namespace eddy::kernels::cuda
