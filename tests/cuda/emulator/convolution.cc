#include "tests/cuda/emulator/convolution.h"

namespace eddy::emulator {

std::vector<double> Convolve(const Convolution& convolution, const std::array<const void*, 3>& data,
                             Element precision) {
  const auto& [settings, tensors, result] = convolution;
  std::array<std::vector<double>, 3> values;
  for (const Role role : {kX, kW, kY}) {
    values[role].resize(tensors[role].count());
    if (role == result) continue;
    for (int64_t i = 0; i < tensors[role].count(); ++i) {
      values[role][i] = RoundTo(precision, Load(tensors[role].type, data[role], i));
    }
  }

  const auto& [x, w, y] = tensors;
  const Element accumulator = *ElementOf(settings.compute);
  // Makes every product that one weight takes part in, for one image. Padding is zeros that are multiplied like any
  // other element, so an infinite factor makes a NaN of it.
  const auto apply_weight = [&](int64_t n, int64_t k, int64_t c, int64_t r, int64_t s) {
    double& weight = values[kW][settings.flipped ? w.Index(k, c, w.h - 1 - r, w.w - 1 - s) : w.Index(k, c, r, s)];
    const int64_t channel = k / (w.n / settings.groups) * w.c + c;
    for (int64_t p = 0; p < y.h; ++p) {
      const int64_t row = p * settings.stride[0] - settings.padding[0] + r * settings.dilation[0];
      for (int64_t q = 0; q < y.w; ++q) {
        const int64_t column = q * settings.stride[1] - settings.padding[1] + s * settings.dilation[1];
        double zero = 0;
        const bool inside = row >= 0 && row < x.h && column >= 0 && column < x.w;
        double& input = inside ? values[kX][x.Index(n, channel, row, column)] : zero;
        double& output = values[kY][y.Index(n, k, p, q)];
        if (result == kY) output = MultiplyAdd(accumulator, input, weight, output);
        if (result == kX) input = MultiplyAdd(accumulator, output, weight, input);
        if (result == kW) weight = MultiplyAdd(accumulator, input, output, weight);
      }
    }
  };
  for (int64_t n = 0; n < x.n; ++n) {
    for (int64_t k = 0; k < w.n; ++k) {
      for (int64_t c = 0; c < w.c; ++c) {
        for (int64_t tap = 0; tap < w.h * w.w; ++tap) apply_weight(n, k, c, tap / w.w, tap % w.w);
      }
    }
  }
  return std::move(values[result]);
}

}  // namespace eddy::emulator
