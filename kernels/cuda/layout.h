// Tensors in the forms that kernels and libraries take them in.
#ifndef EDDY_KERNELS_CUDA_LAYOUT_H_
#define EDDY_KERNELS_CUDA_LAYOUT_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "kernels/cuda/code/arguments.cuh"
#include "kernels/cuda/cuda_stream.h"
#include "kernels/sliding_window.h"

namespace eddy::kernels::cuda {

// What one instruction moves, and what the libraries' quickest kernels need addresses to be multiples of.
inline constexpr int64_t kVectorBytes = 16;

// The libraries make batches and channels the second and third axes of their grids, which end at 65,535.
inline constexpr int64_t kMostAlongGridAxis = 1 << 15;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
// How many elements a thread takes.
constexpr int PackWidth(ir::DType dtype) { return static_cast<int>(kVectorBytes / ir::ByteWidth(dtype)); }
// A dtype of the same width, for kernels that only move elements.
constexpr ir::DType StorageOf(ir::DType dtype) {
  using enum ir::DType;
  const int64_t width = ir::ByteWidth(dtype);
  return width == 1 ? kU8 : width == 2 ? kF16 : width == 4 ? kI32 : kI64;
}

// The stride under which the axes from `first` up to `end` step as one, if there is one.
std::optional<int64_t> JointStride(const Tensor& x, int first, int end);

// The tensor itself if it is row-major and aligned, or else a copy that is.
absl::StatusOr<Tensor> Packed(CudaStream& stream, const Tensor& x);
// With the axes between each two cuts joined into one. It is a view where it can be.
absl::StatusOr<Tensor> Regrouped(CudaStream& stream, const Tensor& x, std::initializer_list<int> cuts);
Tensor WithAxesSwapped(Tensor x, int a, int b);

// Gives `result` the buffer of an operand, if it may overwrite that, and the two lie alike.
bool Reuse(const Launch& launch, int operand, Tensor& result);
// Gives `result` the elements of an operand, in a row-major buffer that it may overwrite.
absl::Status StartFrom(CudaStream& stream, const Launch& launch, int operand, Tensor& result);

template <int kRank>
code::View<kRank> ViewOf(CudaStream& stream, const Tensor& x) {
  code::View<kRank> view = {stream.Address(x), x.immediate.bits};
  for (int axis = 0; axis < x.rank(); ++axis) view.strides[axis] = x.strides[x.rank() - 1 - axis];
  return view;
}

// Of a tensor [outer, along, inner].
inline code::Lines LinesOf(const Tensor& x) { return {x.shape[1], x.shape[2], x.shape[0] * x.shape[2]}; }
inline code::View<3> ViewOfLines(CudaStream& stream, const Tensor& x) {
  return {stream.Address(x), x.immediate.bits, {x.strides[1], x.strides[2], x.strides[0]}};
}

// Gives [batch, channels, width] a height of 1.
Tensor AsImages(Tensor x);
inline code::Slide SlideOf(const Slide& s) { return {s.input, s.output, s.window, s.stride, s.dilation, s.pad_low}; }

using Tensors = absl::InlinedVector<const Tensor*, 8>;

// Tensors of one shape or of rank 0, as a code::Space: neighbouring axes that all step through as one are joined.
class Space {
 public:
  // A kernel is compiled for each multiple of so many axes.
  static constexpr int kAxesPerVariant = 4, kVariants = ir::kMaxRank / kAxesPerVariant + 1;
  static constexpr int RankOf(int variant) { return (variant + 1) * kAxesPerVariant; }

  // The tensors must outlive it.
  Space(const Tensors& tensors, const ir::Shape& shape);

  // Axes count from the innermost. Past the rank, they have size 1.
  int rank() const { return static_cast<int>(axes_.size()); }
  int64_t size(int axis) const { return axis < rank() ? axes_[axis].size : 1; }
  int64_t stride(int tensor, int axis) const {
    return axis < rank() ? StrideOn(*tensors_[tensor], axes_[axis].first) : 0;
  }
  int64_t rows() const;
  void SwapAxes(int a, int b) { std::swap(axes_[a], axes_[b]); }

  int variant() const { return (rank() - 1) / kAxesPerVariant; }
  void AddTo(Arguments& arguments, CudaStream& stream) const;

 private:
  struct Axis {
    int64_t size;
    // The innermost of the tensors' axes that it stands for, or -1.
    int first;
  };
  static int64_t StrideOn(const Tensor& x, int axis) { return axis < 0 || x.rank() == 0 ? 0 : x.strides[axis]; }

  const Tensors& tensors_;
  absl::InlinedVector<Axis, kAxesPerVariant> axes_;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_LAYOUT_H_
