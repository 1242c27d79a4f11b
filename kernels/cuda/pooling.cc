// Averages are cuDNN's work where it has the settings. It does not say which of equal elements a maximum takes, or what
// it makes of minus infinity, and the op table does; so maxima have a kernel of our own.
#include "kernels/cuda/pooling.h"

#include "absl/strings/substitute.h"
#include "core/ir/error.h"
#include "kernels/cuda/cudnn.h"
#include "kernels/cuda/layout.h"

namespace eddy::kernels::cuda {
namespace {

using enum ir::OpKind;

Source SourceOf(const ir::Op& op) {
  const char* kind = op.kind == kMaxPool          ? "kMax"
                     : op.kind == kMaxPoolGather  ? "kMaxGather"
                     : op.kind == kMaxPoolScatter ? "kMaxScatter"
                     : op.kind == kAvgPool        ? "kAverage"
                                                  : "kAverageGrad";
  return {"pool", absl::Substitute("Pool<$0, Pooling::$1>", Name(op.result()->type.dtype), kind)};
}

bool SuitsCudnn(const Slide& s) {
  return s.dilation == 1 && s.pad_low == s.pad_high && 2 * s.pad_low <= s.window && s.window <= s.input;
}

// How many elements a window covers at most, and how many windows cover an element.
double Taps(const Slide& s) { return static_cast<double>(std::min(s.window, s.input)); }
double Overlap(const Slide& s) { return static_cast<double>(std::min(s.reach() / s.stride + 1, s.output)); }

class Pooling {
 public:
  Pooling(const ir::Op& op, Modules& modules)
      : op_(op), averages_(op.kind == kAvgPool || op.kind == kAvgPoolGrad), module_(modules.Find(SourceOf(op))) {
    if (!averages_) modules.Request(*module_, Passing::kByValue);
  }

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    EDDY_RETURN_IF_ERROR(stream.Allocate(launch.results[0]));
    const bool spreads = op_.kind == kMaxPoolScatter || op_.kind == kAvgPoolGrad;
    const SlidingWindow window(op_, spreads ? launch.results[0].shape : launch.operands[0]->shape,
                               spreads ? launch.operands.back()->shape : launch.results[0].shape,
                               op_.List(ir::Attr::kWindow));
    const Tensor x = AsImages(*launch.operands[0]), result = AsImages(launch.results[0]);
    const double taps = op_.kind == kAvgPoolGrad ? 1 : Taps(window.height) * Taps(window.width);
    const Cost cost =
        Cost::OfElements(result.size() * taps * (spreads ? Overlap(window.height) * Overlap(window.width) : 1));

    if (averages_ && !ir::IsHalf(x.dtype) && SuitsCudnn(window.height) && SuitsCudnn(window.width)) {
      EDDY_ASSIGN_OR_RETURN(const LibraryCalls::Call call, PlanAveragePooling(stream, op_, (spreads ? result : x).shape,
                                                                              (spreads ? x : result).shape, window));
      if (call != nullptr) {
        EDDY_ASSIGN_OR_RETURN(const Tensor packed, Packed(stream, x));
        return stream.Call(call, cost, {stream.Input(packed), stream.Output(result)});
      }
    }
    const code::PoolArguments arguments = {.x = ViewOf<4>(stream, x),
                                           .other = ViewOf<4>(stream, AsImages(*launch.operands.back())),
                                           .result = stream.Address(result),
                                           .elements = result.size(),
                                           .channels = result.shape[1],
                                           .height = SlideOf(window.height),
                                           .width = SlideOf(window.width)};
    return stream.Launch(*module_, result.size(), cost, Arguments(arguments));
  }

 private:
  const ir::Op& op_;
  const bool averages_;
  const std::shared_ptr<const Module> module_;
};

}  // namespace

std::unique_ptr<Kernel> NewPoolingKernel(const ir::Op& op, Modules& modules) {
  return MakeKernel<Pooling>(op, modules);
}

}  // namespace eddy::kernels::cuda
