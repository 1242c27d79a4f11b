// A window's way along one axis. Places are in the output, and positions in the input.
#pragma once

#include "access.cuh"

namespace eddy::code {

// first, first + step, ..., up to before `end`.
struct Range {
  i64 first, end, step;
};

// The positions in the input that the window at one place covers.
EDDY_INLINE Range Covered(const Slide& s, i64 place) {
  const i64 start = place * s.stride - s.pad_low;
  const i64 skipped = start >= 0 ? 0 : (s.dilation - 1 - start) / s.dilation;
  return {start + skipped * s.dilation, Lesser(start + (s.window - 1) * s.dilation + 1, s.input), s.dilation};
}

// The places whose windows reach over one position. Under dilation, not all of them cover it.
EDDY_INLINE Range Reaching(const Slide& s, i64 position) {
  const i64 last = position + s.pad_low, first = last - (s.window - 1) * s.dilation;
  return {first <= 0 ? 0 : (first + s.stride - 1) / s.stride, Lesser(last / s.stride + 1, s.output), 1};
}

EDDY_INLINE bool Covers(const Slide& s, i64 place, i64 position) {
  return s.dilation == 1 || (position + s.pad_low - place * s.stride) % s.dilation == 0;
}

EDDY_INLINE i64 PositionOf(const Slide& s, i64 place, i64 tap) {
  return place * s.stride - s.pad_low + tap * s.dilation;
}
EDDY_INLINE i64 TapOn(const Slide& s, i64 place, i64 position) {
  return (position - PositionOf(s, place, 0)) / s.dilation;
}

}  // namespace eddy::code
