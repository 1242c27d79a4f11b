// Convolution and its transposes, with a thread for each element of the result. It is slow, and takes any sizes.
#pragma once

#include "slide.cuh"

namespace eddy::code {

enum class Unknown { kInput, kWeights, kOutput };

template <typename T, Unknown kUnknown>
struct Convolve {
  using Arguments = ConvolveArguments;

  EDDY_INLINE static Computed<T> At(const View<4>& v, i64 outer, i64 channel, i64 row, i64 column) {
    return Widen(
        Read<T>(v, outer * v.strides[3] + channel * v.strides[2] + row * v.strides[1] + column * v.strides[0]));
  }

  EDDY_INLINE static void Run(const Arguments& a) {
    const Slide &height = a.height, &width = a.width;
    i64 outer = ThreadNumber();
    const i64 column = Peel(outer, a.sizes[0]), row = Peel(outer, a.sizes[1]), channel = Peel(outer, a.sizes[2]);
    if (outer >= a.sizes[3]) return;
    const Range ys = kUnknown == Unknown::kOutput  ? Covered(height, row)
                     : kUnknown == Unknown::kInput ? Reaching(height, row)
                                                   : Range{0, height.output, 1};
    const Range xs = kUnknown == Unknown::kOutput  ? Covered(width, column)
                     : kUnknown == Unknown::kInput ? Reaching(width, column)
                                                   : Range{0, width.output, 1};
    const i64 count = kUnknown == Unknown::kOutput ? a.inputs : kUnknown == Unknown::kInput ? a.outputs : a.batch;
    Computed<T> total = 0;
    for (i64 y = ys.first; y < ys.end; y += ys.step) {
      for (i64 x = xs.first; x < xs.end; x += xs.step) {
        for (i64 i = 0; i < count; ++i) {
          if constexpr (kUnknown == Unknown::kOutput) {
            total += At(a.x, outer, channel / a.outputs * a.inputs + i, y, x) *
                     At(a.w, channel, i, TapOn(height, row, y), TapOn(width, column, x));
          } else if constexpr (kUnknown == Unknown::kInput) {
            if (!Covers(height, y, row) || !Covers(width, x, column)) break;
            const i64 output = channel / a.inputs * a.outputs + i;
            total += At(a.y, outer, output, y, x) *
                     At(a.w, output, channel % a.inputs, TapOn(height, y, row), TapOn(width, x, column));
          } else {
            const i64 from_y = PositionOf(height, y, row), from_x = PositionOf(width, x, column);
            if (from_y < 0 || from_y >= height.input || from_x < 0 || from_x >= width.input) break;
            total += At(a.y, i, outer, y, x) * At(a.x, i, outer / a.outputs * a.inputs + channel, from_y, from_x);
          }
        }
      }
    }
    const View<4>& result = kUnknown == Unknown::kOutput ? a.y : kUnknown == Unknown::kInput ? a.x : a.w;
    reinterpret_cast<T*>(result.data)[ThreadNumber()] = Convert<T>(total);
  }
};

}  // namespace eddy::code
