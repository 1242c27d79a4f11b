// It is cuDNN's work, if need be in f32 for a half type. A plain kernel takes what cuDNN has no code for.
#include "kernels/cuda/convolution.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "core/ir/error.h"
#include "kernels/cuda/cudnn.h"
#include "kernels/cuda/layout.h"

namespace eddy::kernels::cuda {
namespace {

using enum ir::OpKind;

// Leaves the slide with padding that is even, and within the window's reach, for an input that holds the rest as
// zeros. Returns where the old input starts in that one.
int64_t EvenOut(Slide& s) {
  const int64_t even = std::min({s.pad_low, s.pad_high, s.reach()}), start = s.pad_low - even;
  s.input += start + s.pad_high - even;
  s.pad_low = s.pad_high = even;
  return start;
}

// One of a convolution's tensors, and its place within the one that the library takes.
struct Frame {
  absl::StatusOr<Tensor> Allocate(CudaStream& stream) const {
    Tensor framed = {.dtype = dtype, .shape = shape};
    EDDY_RETURN_IF_ERROR(stream.Allocate(framed));
    return framed;
  }
  Tensor Within(Tensor framed) const {
    framed.offset += top * framed.strides[2] + left;
    framed.shape = own.shape;
    return framed;
  }
  bool is_needed() const { return dtype != own.dtype || shape != own.shape; }

  absl::StatusOr<Tensor> Filled(CudaStream& stream) const {
    if (!is_needed()) return Packed(stream, own);
    EDDY_ASSIGN_OR_RETURN(Tensor framed, Allocate(stream));
    if (shape != own.shape) EDDY_RETURN_IF_ERROR(stream.Copy(Tensor::Repeat(dtype, Scalar(), shape), framed));
    EDDY_RETURN_IF_ERROR(stream.workshop().copies.Copy(stream, own, Within(framed)));
    return framed;
  }

  Tensor own;
  ir::DType dtype = own.dtype;
  ir::Shape shape = own.shape;
  int64_t top = 0, left = 0;
};

class Convolution {
 public:
  Convolution(const ir::Op& op, Modules& modules)
      : op_(op),
        x_(op.kind == kConvInputGrad ? 2 : 0),
        w_(op.kind == kConvWeightGrad ? 2 : 1),
        y_(3 - x_ - w_),
        module_(modules.Find({"convolve", absl::Substitute("Convolve<$0, Unknown::$1>", Name(op.result()->type.dtype),
                                                           x_ == 2   ? "kInput"
                                                           : w_ == 2 ? "kWeights"
                                                                     : "kOutput")})) {}

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    Tensor& result = launch.results[0];
    EDDY_RETURN_IF_ERROR(stream.Allocate(result));
    const Tensor* given[] = {launch.operands[0], launch.operands[1], &result};
    if (given[0]->size() == 0 || given[1]->size() == 0)
      return stream.Copy(Tensor::Repeat(result.dtype, Scalar(), result.shape), result);
    const SlidingWindow window(op_, given[x_]->shape, given[y_]->shape, given[w_]->shape);
    Frame frames[] = {{AsImages(*given[0])}, {AsImages(*given[1])}, {AsImages(result)}};
    const double multiplications = static_cast<double>(given[y_]->size()) * (given[w_]->size() / given[w_]->shape[0]);
    EDDY_ASSIGN_OR_RETURN(const LibraryCalls::Call call, Plan(stream, window, frames));
    if (call == nullptr) return ConvolvePlainly(stream, window, frames, Cost::OfElements(multiplications));

    EDDY_ASSIGN_OR_RETURN(const Tensor first, frames[0].Filled(stream));
    EDDY_ASSIGN_OR_RETURN(const Tensor second, frames[1].Filled(stream));
    EDDY_ASSIGN_OR_RETURN(const Tensor third, frames[2].is_needed() ? frames[2].Allocate(stream) : frames[2].own);
    EDDY_RETURN_IF_ERROR(stream.Call(call, Cost::OfMultiplications(multiplications, third.dtype),
                                     {stream.Input(first), stream.Input(second), stream.Output(third)}));
    if (!frames[2].is_needed()) return absl::OkStatus();
    return stream.workshop().copies.Copy(stream, frames[2].Within(third), frames[2].own);
  }

 private:
  absl::StatusOr<LibraryCalls::Call> Plan(CudaStream& stream, SlidingWindow window, Frame (&frames)[3]) const {
    constexpr int64_t kMostGrowth = 4, kMostAddedSize = 64;
    Frame& x = frames[x_];
    x.top = EvenOut(window.height);
    x.left = EvenOut(window.width);
    x.shape = {x.shape[0], x.shape[1], window.height.input, window.width.input};
    for (const int axis : {2, 3}) {
      if (x.shape[axis] > kMostGrowth * x.own.shape[axis] + kMostAddedSize) return nullptr;
    }
    if (!ir::CheckShapeFits(x.shape).ok()) return nullptr;
    const ConvolutionShapes shapes = {x.shape, frames[w_].shape, frames[y_].shape};
    EDDY_ASSIGN_OR_RETURN(LibraryCalls::Call call, PlanConvolution(stream, op_, x.dtype, shapes, window));
    if (call != nullptr || !ir::IsHalf(x.dtype)) return call;
    for (Frame& frame : frames) frame.dtype = ir::DType::kF32;
    return PlanConvolution(stream, op_, x.dtype, shapes, window);
  }

  absl::Status ConvolvePlainly(CudaStream& stream, const SlidingWindow& window, const Frame (&frames)[3],
                               Cost cost) const {
    const Tensor &x = frames[x_].own, &w = frames[w_].own, &y = frames[y_].own, &result = frames[2].own;
    const code::ConvolveArguments arguments = {
        .x = ViewOf<4>(stream, x),
        .w = ViewOf<4>(stream, w),
        .y = ViewOf<4>(stream, y),
        .sizes = {result.shape[3], result.shape[2], result.shape[1], result.shape[0]},
        .batch = x.shape[0],
        .inputs = w.shape[1],
        .outputs = w.shape[0] / op_.Int(ir::Attr::kGroups),
        .height = SlideOf(window.height),
        .width = SlideOf(window.width)};
    return stream.Launch(*module_, result.size(), cost, Arguments(arguments));
  }

  const ir::Op& op_;
  // Which of the two operands and the result is the input, the weights and the output.
  const int x_, w_, y_;
  const std::shared_ptr<const Module> module_;
};

}  // namespace

std::unique_ptr<Kernel> NewConvolutionKernel(const ir::Op& op, Modules& modules) {
  return MakeKernel<Convolution>(op, modules);
}

}  // namespace eddy::kernels::cuda
