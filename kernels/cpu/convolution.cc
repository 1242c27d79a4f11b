#include "kernels/cpu/convolution.h"

#include <algorithm>
#include <cmath>

#include "core/ir/error.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/multiply.h"
#include "kernels/cpu/onednn.h"

namespace eddy::kernels::cpu {
namespace {

using enum ir::OpKind;

// Less work than this does not repay the code that oneDNN generates for each new shape.
constexpr double kLeastOneDnnTerms = 1 << 18;
constexpr int64_t kPatchElements = int64_t{1} << 18;
constexpr int64_t kLeastPatchRows = 64;

int64_t Places(const Convolution& conv) { return conv.space.height.output * conv.space.width.output; }
int64_t Pixels(const Convolution& conv) { return conv.space.height.input * conv.space.width.input; }
// The weights of one output channel.
int64_t Depth(const Convolution& conv) { return conv.space.height.window * conv.space.width.window * conv.inputs; }

// Convolution as products with a matrix of patches, [place, group, tap, channel], made for some places at a time.
class PatchConvolution {
 public:
  PatchConvolution(CpuStream& stream, const Convolution& conv, ir::DType dtype)
      : stream_(stream),
        conv_(conv),
        dtype_(dtype),
        width_(ir::ByteWidth(dtype)),
        pitch_(conv.groups * Depth(conv)),
        copy_(CastOp(dtype, dtype).row),
        add_(FindElementOp(kAdd, dtype).row) {}

  absl::Status Run(const Tensor& result) {
    const int64_t places = conv_.batch * Places(conv_);
    const int64_t fitting = std::max(kPatchElements / pitch_, pitch_ > kPatchElements ? 1 : kLeastPatchRows);
    const int64_t tile = EvenPart(places, fitting);
    Tensor patches = {.dtype = dtype_, .shape = {tile, pitch_}};
    EDDY_RETURN_IF_ERROR(stream_.Allocate(patches));
    if (conv_.kind == kConvInputGrad) EDDY_RETURN_IF_ERROR(Fill(stream_, result));
    for (int64_t first = 0; first < places; first += tile) {
      patches.shape[0] = std::min(tile, places - first);
      if (conv_.kind != kConvInputGrad) EDDY_RETURN_IF_ERROR(Extract(first, patches));
      EDDY_RETURN_IF_ERROR(MultiplyPatches(first, patches));
      if (conv_.kind == kConvInputGrad) EDDY_RETURN_IF_ERROR(AddBack(first, patches));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status MultiplyPatches(int64_t first, const Tensor& patches) const {
    const int64_t rows = patches.shape[0], depth = Depth(conv_), outputs = conv_.outputs;
    const int64_t y_pitch = conv_.groups * outputs;
    char* y = conv_.y + first * y_pitch * width_;
    LoopNest groups;
    Product product;
    if (conv_.kind == kConv) {
      groups.Coalesce({conv_.groups, {depth, outputs * depth, outputs}});
      product = {rows, outputs, depth, Data(patches), {pitch_, 1}, conv_.w, {1, depth}, y, y_pitch};
    } else if (conv_.kind == kConvInputGrad) {
      groups.Coalesce({conv_.groups, {outputs, outputs * depth, depth}});
      product = {rows, depth, outputs, y, {y_pitch, 1}, conv_.w, {depth, 1}, Data(patches), pitch_};
    } else {
      groups.Coalesce({conv_.groups, {outputs, depth, outputs * depth}});
      product = {outputs, depth, rows, y, {1, y_pitch}, Data(patches), {pitch_, 1}, conv_.w, depth, first > 0};
    }
    return Multiply(stream_, dtype_, product, groups);
  }

  // Calls `visit(in_x, in_patch, count)` for the runs of consecutive elements that x has in one place's patch.
  template <typename Visitor>
  void VisitRuns(int64_t place, char* patch, Worker& worker, Visitor visit) const {
    const auto& [height, width] = conv_.space;
    const int64_t image = place / Places(conv_), channels = conv_.groups * conv_.inputs;
    const Taps rows = height.TapsAt(place / width.output % height.output), columns = width.TapsAt(place % width.output);
    if (columns.count == 0) return;
    const int64_t joined = conv_.groups == 1 && width.dilation == 1 ? columns.count : 1, length = joined * conv_.inputs;
    for (int64_t i = 0; i < rows.count; ++i) {
      for (int64_t j = 0; j < columns.count; j += joined) {
        const int64_t pixel = (image * height.input + rows.position + i * height.dilation) * width.input +
                              columns.position + j * width.dilation;
        const int64_t tap = (rows.first + i) * width.window + columns.first + j;
        for (int64_t group = 0; group < conv_.groups; ++group) {
          char* in_x = conv_.x + (pixel * channels + group * conv_.inputs) * width_;
          char* in_patch = patch + (group * Depth(conv_) + tap * conv_.inputs) * width_;
          for (int64_t done = 0; done < length; done += kPatchElements) {
            const int64_t count = std::min(kPatchElements, length - done);
            if (!worker.Spend(count + 32)) return;
            visit(in_x + done * width_, in_patch + done * width_, count);
          }
        }
      }
    }
  }

  absl::Status Extract(int64_t first, const Tensor& patches) const {
    const auto& [height, width] = conv_.space;
    if (height.pad_low + height.pad_high + width.pad_low + width.pad_high > 0) {
      EDDY_RETURN_IF_ERROR(Fill(stream_, patches));
    }
    const double cost = static_cast<double>(pitch_) * (1 + 32.0 / static_cast<double>(conv_.inputs)) + 64;
    return stream_.ForEach(patches.shape[0], cost, [&](int64_t begin, int64_t end, Worker& worker) {
      for (int64_t row = begin; row < end; ++row) {
        VisitRuns(first + row, Data(patches) + row * pitch_ * width_, worker,
                  [&](char* in_x, char* in_patch, int64_t count) {
                    const RowInput input = {in_x, false};
                    copy_(&input, in_patch, count);
                  });
      }
    });
  }

  // Patches overlap, so this stays on one thread.
  absl::Status AddBack(int64_t first, const Tensor& patches) const {
    Worker worker(0, &stream_.control());
    for (int64_t row = 0; row < patches.shape[0] && worker.Spend(64); ++row) {
      VisitRuns(first + row, Data(patches) + row * pitch_ * width_, worker,
                [&](char* in_x, char* in_patch, int64_t count) {
                  const RowInput inputs[] = {{in_x, false}, {in_patch, false}};
                  add_(inputs, in_x, count);
                });
    }
    return stream_.control().Poll();
  }

  CpuStream& stream_;
  const Convolution& conv_;
  const ir::DType dtype_;
  const int64_t width_;
  const int64_t pitch_;
  const RowFunction copy_;
  const RowFunction add_;
};

// With allowances for channels that do not fill a vector, and for the traffic of x and y.
double TermsPerImage(const Convolution& conv) {
  const auto count = [](int64_t n) { return static_cast<double>(n); };
  const double channels = count(conv.groups) * count(std::max<int64_t>(conv.outputs, conv.groups == 1 ? 16 : 4));
  return count(Places(conv)) * channels * (count(Depth(conv)) + 32) +
         32 * count(Pixels(conv) * conv.groups * conv.inputs);
}

// oneDNN unrolls windows in the code that it generates, so it is given only ordinary ones.
bool IsOrdinary(const Slide& slide) {
  return slide.window <= 16 && slide.stride <= 4 && slide.dilation <= 8 && slide.reach() < slide.input &&
         std::max(slide.pad_low, slide.pad_high) <= slide.reach();
}

// On AVX2, oneDNN 3.13 gives wrong weight gradients for some strided windows of one tap. Patches do those well.
bool IsOrdinary(const SlidingWindow& space) {
  const auto& [height, width] = space;
  return IsOrdinary(height) && IsOrdinary(width) &&
         (height.window * width.window > 1 || height.stride * width.stride == 1);
}

// Some whole images.
Convolution Images(Convolution conv, int64_t first, int64_t count) {
  conv.batch = count;
  conv.x += first * Pixels(conv) * conv.groups * conv.inputs * int64_t{sizeof(float)};
  conv.y += first * Places(conv) * conv.groups * conv.outputs * int64_t{sizeof(float)};
  return conv;
}

// Some rows of y, in a single image, with the rows of x that they depend on.
Convolution Band(Convolution conv, int64_t first, int64_t last) {
  auto& [height, width] = conv.space;
  const int64_t top = first * height.stride - height.pad_low;
  const int64_t bottom = (last - 1) * height.stride - height.pad_low + height.reach() + 1;
  height.pad_low = std::max<int64_t>(0, -top);
  height.pad_high = std::max<int64_t>(0, bottom - height.input);
  height.input = bottom - top - height.pad_low - height.pad_high;
  height.output = last - first;
  conv.x += (top + height.pad_low) * width.input * conv.groups * conv.inputs * int64_t{sizeof(float)};
  conv.y += first * width.output * conv.groups * conv.outputs * int64_t{sizeof(float)};
  return conv;
}

// Adds the gradient that `part` computes to its place in `result`.
absl::StatusOr<bool> AddWithOneDnn(CpuStream& stream, Convolution part, const Tensor& result) {
  const bool is_x = part.kind == kConvInputGrad;
  char*& array = is_x ? part.x : part.w;
  Tensor addend = {.dtype = result.dtype, .shape = {is_x ? Pixels(part) * part.groups * part.inputs : result.size()}};
  EDDY_RETURN_IF_ERROR(stream.Allocate(addend));
  Tensor target = addend;
  target.buffer = result.buffer;
  target.offset = (array - Data(result)) / int64_t{sizeof(float)};
  array = Data(addend);
  EDDY_ASSIGN_OR_RETURN(const bool done, stream.onednn().Convolve(stream, part));
  if (done) EDDY_RETURN_IF_ERROR(stream.Add(addend, target));
  return done;
}

// Takes some images, or a band of one, at a time. Returns false if oneDNN does not suit the convolution.
absl::StatusOr<bool> ConvolveWithOneDnn(CpuStream& stream, const Convolution& conv, const Tensor& result) {
  const double terms = TermsPerImage(conv), limit = kOneDnnTermsPerThread * stream.threads();
  const int64_t rows = conv.space.height.output;
  if (result.dtype != ir::DType::kF32 || !IsOrdinary(conv.space) || terms > limit * static_cast<double>(rows) ||
      terms * static_cast<double>(conv.batch) < kLeastOneDnnTerms) {
    return false;
  }
  const int64_t bands = static_cast<int64_t>(std::ceil(terms / limit));
  const int64_t images = bands > 1 ? 1 : EvenPart(conv.batch, static_cast<int64_t>(limit / terms));
  // Bands overlap in x, and all parts share w.
  const bool adds = conv.kind != kConv && (bands > 1 || (conv.kind == kConvWeightGrad && images < conv.batch));
  if (adds) EDDY_RETURN_IF_ERROR(Fill(stream, result));
  for (int64_t first = 0; first < conv.batch; first += images) {
    const Convolution whole = Images(conv, first, std::min(images, conv.batch - first));
    for (int64_t band = 0; band < bands; ++band) {
      const Convolution part = bands == 1 ? whole : Band(whole, rows * band / bands, rows * (band + 1) / bands);
      if (!IsOrdinary(part.space)) return false;
      EDDY_ASSIGN_OR_RETURN(const bool done,
                            adds ? AddWithOneDnn(stream, part, result) : stream.onednn().Convolve(stream, part));
      if (!done) return false;
    }
  }
  return true;
}

absl::Status RunConvolution(const ir::Op& op, CpuStream& stream, const Launch& launch) {
  Tensor& result = launch.results[0];
  const Order order = ChannelsLastOrder(result.rank());
  EDDY_RETURN_IF_ERROR(Allocate(stream, result, order));
  if (launch.operands[0]->size() == 0 || launch.operands[1]->size() == 0) return Fill(stream, result);
  EDDY_ASSIGN_OR_RETURN(const Tensor first, InOrder(stream, *launch.operands[0], order));
  EDDY_ASSIGN_OR_RETURN(const Tensor second, InOrder(stream, *launch.operands[1], order));
  const Tensor& x = op.kind == kConvInputGrad ? result : first;
  const Tensor& w = op.kind == kConvWeightGrad ? result : second;
  const Tensor& y = op.kind == kConv ? result : op.kind == kConvInputGrad ? first : second;
  const int64_t groups = op.Int(ir::Attr::kGroups);
  const Convolution conv = {.kind = op.kind,
                            .batch = x.shape[0],
                            .groups = groups,
                            .inputs = w.shape[1],
                            .outputs = w.shape[0] / groups,
                            .space = SlidingWindow(op, x.shape, y.shape, w.shape),
                            .x = Data(x),
                            .w = Data(w),
                            .y = Data(y)};
  EDDY_ASSIGN_OR_RETURN(const bool done, ConvolveWithOneDnn(stream, conv, result));
  return done ? absl::OkStatus() : PatchConvolution(stream, conv, result.dtype).Run(result);
}

}  // namespace

std::unique_ptr<Kernel> NewConvolutionKernel(const ir::Op& op) {
  return MakeKernel([&op](CpuStream& stream, const Launch& launch) { return RunConvolution(op, stream, launch); });
}

}  // namespace eddy::kernels::cpu
