#include <cmath>
#include <optional>
#include <tuple>

#include "kernels/cpu/test_rig.h"

namespace eddy::kernels::cpu {
namespace {

using enum ir::DType;
using enum ir::OpKind;
using ir::Attr;

EDDY_TEST_ON_EACH_TARGET(SlidingWindowTest);

struct Settings {
  static Settings Pick(Rig& rig, int axes, int64_t most_padding) {
    Settings settings;
    for (int axis = 0; axis < axes; ++axis) {
      settings.window.push_back(rig.PickOf({1, 2, 3, 3, 5}));
      settings.strides.push_back(rig.PickOf({1, 1, 2, 3}));
      settings.dilations.push_back(rig.PickOf({1, 1, 2}));
      settings.low.push_back(rig.Pick(0, most_padding));
      settings.high.push_back(rig.Pick(0, most_padding));
    }
    return settings;
  }

  ir::Attributes With(Attr attr, const ir::Attribute& value) const {
    return {{attr, value},
            {Attr::kStrides, strides},
            {Attr::kDilations, dilations},
            {Attr::kPadLow, low},
            {Attr::kPadHigh, high}};
  }

  // The index in x, at channel 0, that a tap of the window at `place` lies on, unless it is padding.
  std::optional<ir::Ints> Source(const ir::Shape& x, ir::Ints place, const ir::Ints& tap) const {
    place[1] = 0;
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      int64_t& i = place[2 + axis];
      i = i * strides[axis] + tap[axis] * dilations[axis] - low[axis];
      if (i < 0 || i >= x[2 + axis]) return std::nullopt;
    }
    return place;
  }

  ir::Ints window, strides, dilations, low, high;
};

ir::Shape Joined(int64_t first, int64_t second, ir::Ints space) {
  space.insert(space.begin(), {first, second});
  return space;
}

void CheckConvolution(Rig& rig, ir::DType dtype, const Settings& settings, int64_t batch, int64_t groups,
                      int64_t inputs, int64_t outputs, const ir::Ints& space) {
  const Tensor x = rig.AnyView(dtype, Joined(batch, groups * inputs, space), -2, 2);
  const Tensor w = rig.AnyView(dtype, Joined(groups * outputs, inputs, settings.window), -2, 2);
  const ir::Attributes attributes = settings.With(Attr::kGroups, groups);
  const absl::StatusOr<Tensor> result = rig.Run({kConv, {x, w}, attributes});
  ASSERT_TRUE(result.ok()) << result.status();
  const Tensor dy = rig.AnyView(dtype, result->shape, -2, 2);
  const Numbers xs = ToNumbers(x), ws = ToNumbers(w), dys = ToNumbers(dy);
  const int64_t pixels = ir::ElementCount(space), taps = ir::ElementCount(settings.window);
  Numbers y(dys.size()), dx(xs.size()), dw(ws.size());
  ForEachIndex(dy.shape, [&](const ir::Ints& place) {
    const int64_t in_y = FlatIndex(dy.shape, place);
    ForEachIndex(settings.window, [&](const ir::Ints& tap) {
      const std::optional<ir::Ints> source = settings.Source(x.shape, place, tap);
      if (!source) return;
      int64_t in_x = FlatIndex(x.shape, *source) + place[1] / outputs * inputs * pixels;
      int64_t in_w = place[1] * inputs * taps + FlatIndex(settings.window, tap);
      for (int64_t channel = 0; channel < inputs; ++channel, in_x += pixels, in_w += taps) {
        y[in_y] += xs[in_x] * ws[in_w];
        dx[in_x] += dys[in_y] * ws[in_w];
        dw[in_w] += dys[in_y] * xs[in_x];
      }
    });
  });
  EXPECT_TRUE(Holds(result, y));
  EXPECT_TRUE(Holds(rig.Run({kConvInputGrad, {dy, w}, attributes, space}), dx));
  EXPECT_TRUE(Holds(rig.Run({kConvWeightGrad, {x, dy}, attributes, settings.window}), dw));
}

TEST_P(SlidingWindowTest, SmallConvolutionsAndTheirTransposesAgreeWithPlainLoops) {
  for (int trial = 0; trial < 200 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const int axes = 1 + trial % 2;
    ir::Ints space = {rig_.Pick(0, 9), rig_.Pick(1, 9)};
    space.resize(axes);
    const Settings settings = Settings::Pick(rig_, axes, 4);
    const ir::Ints sizes = {rig_.Pick(0, 3), rig_.Pick(1, 3), rig_.Pick(0, 5), rig_.Pick(0, 5)};
    CheckConvolution(rig_, ir::kAllDTypes[rig_.Pick(5, 8)], settings, sizes[0], sizes[1], sizes[2], sizes[3], space);
  }
}

TEST_P(SlidingWindowTest, LargeConvolutionsAndTheirTransposesAgreeWithPlainLoops) {
  for (int trial = 0; trial < 40 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const ir::Ints space =
        trial % 4 == 0 ? ir::Ints{rig_.Pick(200, 400)} : ir::Ints{rig_.Pick(9, 25), rig_.Pick(9, 25)};
    const Settings settings = Settings::Pick(rig_, static_cast<int>(space.size()), trial % 3);
    const int64_t groups = rig_.PickOf({1, 1, 2, 24}), batch = rig_.Pick(2, 4);
    const int64_t inputs = groups > 2 ? 1 : rig_.PickOf({1, 3, 16, 35}),
                  outputs = groups > 2 ? 1 : rig_.PickOf({5, 16, 35});
    CheckConvolution(rig_, trial % 5 == 0 ? kF64 : kF32, settings, batch, groups, inputs, outputs, space);
  }
}

TEST_P(SlidingWindowTest, StridedWindowsOfOneTapHaveTheRightWeightGradient) {
  CheckConvolution(rig_, kF32, {{1}, {2}, {1}, {0}, {0}}, 8, 1, 3, 35, {100});
}

// Plain loops would be too slow, so the oracle is f64, which shares no tiling with f32 and is held to them above.
TEST(ConvolutionTest, BatchesAndImagesTooLargeForOneCallAreConvolvedInParts) {
  const std::unique_ptr<Device> device = NewDevice(1, 0);
  Rig rig(*device);
  const auto expect_as_f64 = [&](Call call) {
    const absl::StatusOr<Tensor> result = rig.Run(call);
    for (Tensor& operand : call.operands) operand = *rig.Run({kCast, {operand}, {{Attr::kDType, kF64}}});
    EXPECT_TRUE(Holds(result, ToNumbers(*rig.Run(call)))) << ir::Info(call.kind).name;
  };
  for (const auto& [batch, height, stride] : {std::tuple(29, 8, 1), std::tuple(2, 251, 1), std::tuple(1, 502, 2)}) {
    const Settings settings = {{3, 3}, {stride, 1}, {stride, 1}, {1, 1}, {2, 0}};
    const ir::Attributes attributes = settings.With(Attr::kGroups, int64_t{1});
    const Tensor x = rig.AnyView(kF32, {batch, 64, height, 40}, -2, 2, false);
    const Tensor w = rig.AnyView(kF32, {64, 64, 3, 3}, -2, 2, false);
    const Tensor dy = rig.AnyView(kF32, rig.Run({kConv, {x, w}, attributes})->shape, -2, 2, false);
    expect_as_f64({kConv, {x, w}, attributes});
    expect_as_f64({kConvInputGrad, {dy, w}, attributes, {height, 40}});
    expect_as_f64({kConvWeightGrad, {x, dy}, attributes, {3, 3}});
  }
}

TEST_P(SlidingWindowTest, PoolingAndItsTransposesAgreeWithPlainLoops) {
  for (int trial = 0; trial < 150; ++trial) {
    ir::Ints space = {rig_.Pick(0, 9), rig_.Pick(1, 9)};
    space.resize(1 + trial % 2);
    Settings settings = Settings::Pick(rig_, 1 + trial % 2, 3);
    // Means over a power of two are exact.
    for (int64_t& size : settings.window) size = rig_.PickOf({1, 2, 4});
    if (trial < 8) space.back() = 600, settings.window.back() = 512;
    const double area = static_cast<double>(ir::ElementCount(settings.window));
    const ir::DType dtype = ir::kAllDTypes[rig_.Pick(5, 8)];
    const ir::Shape shape = Joined(rig_.Pick(1, 3), trial < 8 ? 2 : rig_.PickOf({1, 3, 16, 37}), space);
    const Tensor x = rig_.AnyView(dtype, shape, -4, 4), dx = rig_.AnyView(dtype, shape, -4, 4);
    const ir::Attributes attributes = settings.With(Attr::kWindow, settings.window);
    const absl::StatusOr<Tensor> result = rig_.Run({kMaxPool, {x}, attributes});
    ASSERT_TRUE(result.ok()) << result.status();
    const Tensor dy = rig_.AnyView(dtype, result->shape, -4, 4);
    Numbers greatest, means, gathered, scattered(x.size()), spread(x.size());
    ForEachIndex(dy.shape, [&](const ir::Ints& place) {
      std::optional<ir::Ints> best;
      means.push_back(0);
      ForEachIndex(settings.window, [&](const ir::Ints& tap) {
        std::optional<ir::Ints> source = settings.Source(shape, place, tap);
        if (!source) return;
        (*source)[1] = place[1];
        if (!best || At(x, *source) > At(x, *best)) best = source;
        means.back() += At(x, *source) / area;
        spread[FlatIndex(shape, *source)] += At(dy, place) / area;
      });
      greatest.push_back(best ? At(x, *best) : -kInfinity);
      gathered.push_back(best ? At(dx, *best) : 0);
      if (best) scattered[FlatIndex(shape, *best)] += At(dy, place);
    });
    ASSERT_TRUE(Holds(result, greatest)) << trial;
    ASSERT_TRUE(Holds(rig_.Run({kAvgPool, {x}, attributes}), means)) << trial;
    ASSERT_TRUE(Holds(rig_.Run({kMaxPoolGather, {x, dx}, attributes}), gathered)) << trial;
    ASSERT_TRUE(Holds(rig_.Run({kMaxPoolScatter, {x, dy}, attributes}), scattered)) << trial;
    ASSERT_TRUE(Holds(rig_.Run({kAvgPoolGrad, {dy}, attributes, space}), spread)) << trial;
  }
}

TEST_P(SlidingWindowTest, MaxPoolingChoosesTheFirstNaNAndPrefersMinusInfinityToPadding) {
  const Tensor x = rig_.RowMajor(kF32, {1, 1, 5}, {-kInfinity, -kInfinity, 9, kNaN, kNaN});
  const ir::Attributes attributes = {{Attr::kWindow, ir::Ints{3}}, {Attr::kPadLow, ir::Ints{4}}};
  EXPECT_TRUE(Holds(rig_.Run({kMaxPool, {x}, attributes}), {-kInfinity, -kInfinity, kNaN}));
  const Tensor dy = rig_.RowMajor(kF32, {1, 1, 3}, {1, 2, kInfinity});
  EXPECT_TRUE(Holds(rig_.Run({kMaxPoolScatter, {x, dy}, attributes}), {2, 0, 0, kInfinity, 0}));
}

TEST_P(SlidingWindowTest, TheLargestSettingsCostNoMoreThanTheInput) {
  const ir::Ints most(2, int64_t{1} << 30);
  const Tensor x = rig_.RowMajor(kF32, {1, 1, 1, 1}, {3});
  EXPECT_TRUE(Holds(rig_.Run({kMaxPool, {x}, {{Attr::kWindow, most}, {Attr::kPadHigh, most}}}), {3}));
  const ir::Attributes far = {{Attr::kStrides, most}, {Attr::kDilations, most}, {Attr::kPadLow, most}};
  EXPECT_TRUE(Holds(rig_.Run({kConv, {x, rig_.RowMajor(kF32, {1, 1, 2, 2}, {1, 2, 3, 4})}, far}), {12}));
}

TEST_P(SlidingWindowTest, ResultsAreChannelsLast) {
  const Tensor y = *rig_.Run({kConv, {rig_.Noise({2, 3, 8, 8}), rig_.Noise({5, 3, 3, 3})}});
  EXPECT_EQ(y.strides, (ir::Ints{180, 1, 30, 5}));
  EXPECT_EQ(rig_.Run({kMaxPool, {y}, {{Attr::kWindow, ir::Ints{2, 2}}}})->strides, (ir::Ints{45, 1, 15, 5}));
}

}  // namespace
}  // namespace eddy::kernels::cpu
