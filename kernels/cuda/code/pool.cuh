// Pooling and its transposes, with a thread for each element of the result.
#pragma once

#include "slide.cuh"

namespace eddy::code {

enum class Pooling { kMax, kMaxGather, kMaxScatter, kAverage, kAverageGrad };

template <typename T, Pooling kKind>
struct Pool {
  using Arguments = PoolArguments;
  using Wide = Computed<T>;

  struct Plane {
    const View<4>& view;
    i64 start;
    EDDY_INLINE Wide At(i64 y, i64 x) const {
      return Widen(Read<T>(view, start + y * view.strides[1] + x * view.strides[0]));
    }
  };
  // In a window of padding alone, y is -1.
  struct Peak {
    Wide value;
    i64 y, x;
  };

  // The first NaN, or else the first greatest.
  EDDY_INLINE static Peak FindPeak(const Arguments& a, const Plane& plane, i64 row, i64 column) {
    const Range ys = Covered(a.height, row), xs = Covered(a.width, column);
    Peak peak = {Least<Wide>(), -1, -1};
    for (i64 y = ys.first; y < ys.end; y += ys.step) {
      for (i64 x = xs.first; x < xs.end; x += xs.step) {
        const Wide value = plane.At(y, x);
        if (peak.y < 0 || value > peak.value || (value != value && peak.value == peak.value)) peak = {value, y, x};
      }
    }
    return peak;
  }

  EDDY_INLINE static Wide Element(const Arguments& a, const Plane& first, const Plane& second, i64 row, i64 column) {
    using enum Pooling;
    if constexpr (kKind == kMax || kKind == kMaxGather) {
      const Peak peak = FindPeak(a, first, row, column);
      return kKind == kMax ? peak.value : peak.y < 0 ? Wide{0} : second.At(peak.y, peak.x);
    } else {
      const Range ys = kKind == kAverage ? Covered(a.height, row) : Reaching(a.height, row);
      const Range xs = kKind == kAverage ? Covered(a.width, column) : Reaching(a.width, column);
      Wide total = 0;
      for (i64 y = ys.first; y < ys.end; y += ys.step) {
        for (i64 x = xs.first; x < xs.end; x += xs.step) {
          if constexpr (kKind == kMaxScatter) {
            const Peak peak = FindPeak(a, first, y, x);
            if (peak.y == row && peak.x == column) total += second.At(y, x);
          } else if (kKind == kAverage || (Covers(a.height, y, row) && Covers(a.width, x, column))) {
            total += first.At(y, x);
          }
        }
      }
      return kKind == kMaxScatter ? total : total / static_cast<Wide>(a.height.window * a.width.window);
    }
  }

  EDDY_INLINE static void Run(const Arguments& a) {
    constexpr bool kLikeInput = kKind == Pooling::kMaxScatter || kKind == Pooling::kAverageGrad;
    if (ThreadNumber() >= a.elements) return;
    i64 batch = ThreadNumber();
    const i64 column = Peel(batch, kLikeInput ? a.width.input : a.width.output);
    const i64 row = Peel(batch, kLikeInput ? a.height.input : a.height.output), channel = Peel(batch, a.channels);
    const Plane first = {a.x, channel * a.x.strides[2] + batch * a.x.strides[3]};
    const Plane second = {a.other, channel * a.other.strides[2] + batch * a.other.strides[3]};
    reinterpret_cast<T*>(a.result)[ThreadNumber()] = Convert<T>(Element(a, first, second, row, column));
  }
};

}  // namespace eddy::code
