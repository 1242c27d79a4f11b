// The geometry of convolution and pooling.
#ifndef EDDY_KERNELS_SLIDING_WINDOW_H_
#define EDDY_KERNELS_SLIDING_WINDOW_H_

#include <cstdint>

#include "core/ir/program.h"

namespace eddy::kernels {

// The taps of one window that fall inside the input.
struct Taps {
  // The first of them, and where in the input it lies. Both are 0 if there is none.
  int64_t first;
  int64_t position;
  int64_t count;
};

// A window's way along one axis of space.
struct Slide {
  int64_t input = 1;
  int64_t output = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;

  // From the first tap to the last.
  int64_t reach() const { return (window - 1) * dilation; }

  Taps TapsAt(int64_t place) const {
    const int64_t start = place * stride - pad_low;
    const int64_t first = start >= 0 ? 0 : (dilation - 1 - start) / dilation;
    const int64_t end = start + reach() < input ? window : start >= input ? 0 : (input - 1 - start) / dilation + 1;
    return first < end ? Taps{first, start + first * dilation, end - first} : Taps{};
  }
};

// Two axes of space. An op with one has a height of 1.
struct SlidingWindow {
  // The shapes end with the sizes in space.
  SlidingWindow(const ir::Op& op, const ir::Shape& input, const ir::Shape& output, const ir::Shape& window);

  Slide height;
  Slide width;
};

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_SLIDING_WINDOW_H_
