#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/test_rig.h"

namespace eddy::kernels::cpu {
namespace {

using enum ir::DType;
using enum ir::OpKind;
using ir::Attr;

EDDY_TEST_ON_EACH_TARGET(ReductionTest);

double Combine(ir::OpKind kind, double a, double b) {
  return kind == kSum ? a + b : kind == kProd ? a * b : kind == kMax ? std::max(a, b) : std::min(a, b);
}

// Maps each line of x along `axis` to `length` numbers.
Numbers MapLines(const Tensor& x, int64_t axis, int64_t length, absl::FunctionRef<Numbers(const Numbers&)> map) {
  ir::Shape starts = x.shape, shape = x.shape;
  starts[axis] = 1;
  shape[axis] = length;
  Numbers result(ir::ElementCount(shape));
  ForEachIndex(starts, [&](const ir::Ints& start) {
    ir::Ints i = start;
    Numbers line;
    for (; i[axis] < x.shape[axis]; ++i[axis]) line.push_back(At(x, i));
    line = map(line);
    for (i[axis] = 0; i[axis] < length; ++i[axis]) result[FlatIndex(shape, i)] = line[i[axis]];
  });
  return result;
}

TEST_P(ReductionTest, AnyAxesOfAnyLayoutAreReduced) {
  for (int trial = 0; trial < 600; ++trial) {
    const ir::OpKind kind = std::array{kSum, kSum, kProd, kMax, kMin}[rig_.Pick(0, 4)];
    const ir::DType dtype = trial % 2 == 0 ? kF32 : ir::kAllDTypes[rig_.Pick(kind == kMax || kind == kMin ? 0 : 1, 8)];
    const ir::Shape shape = rig_.PickShape(trial % 5, trial % 16 == 2 ? 200000 : 6000);
    Tensor x = rig_.AnyView(dtype, shape, kind == kProd ? -1 : -20, kind == kProd ? 1 : 20);
    if (kind == kProd && dtype == kU8) x.dtype = kI8;
    ir::Ints axes;
    ir::Shape kept = shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (rig_.Pick(0, 1) == 0) continue;
      axes.push_back(axis);
      kept[axis] = 1;
    }
    Numbers expected(ir::ElementCount(kept), kNaN);
    ForEachIndex(shape, [&](const ir::Ints& i) {
      ir::Ints place = i;
      for (int64_t axis : axes) place[axis] = 0;
      double& total = expected[FlatIndex(kept, place)];
      total = std::isnan(total) ? At(x, i) : Combine(kind, total, At(x, i));
    });
    ASSERT_TRUE(Holds(rig_.Run({kind, {x}, {{Attr::kAxes, axes}, {Attr::kKeepDims, trial % 3 == 0}}}), expected))
        << trial;
    if (!kept.empty() && kept[0] == 1) kept.erase(kept.begin());
    if (kind == kSum) ASSERT_TRUE(Holds(rig_.Run({kSumTo, {x}, {}, kept}), expected)) << trial;
  }
}

TEST_P(ReductionTest, NothingReducesToTheIdentity) {
  const auto reduce = [&](ir::OpKind kind, ir::DType dtype) {
    return rig_.Run({kind, {rig_.AnyView(dtype, {0, 2}, 5, 5)}, {{Attr::kAxes, ir::Ints{0}}}});
  };
  EXPECT_TRUE(Holds(reduce(kSum, kF32), {0, 0}));
  EXPECT_TRUE(Holds(reduce(kProd, kF16), {1, 1}));
  EXPECT_TRUE(Holds(reduce(kMax, kBF16), {-kInfinity, -kInfinity}));
  EXPECT_TRUE(Holds(reduce(kMax, kI8), {-128, -128}));
  EXPECT_TRUE(Holds(reduce(kMin, kBool), {1, 1}));
}

TEST_P(ReductionTest, ANaNAnywhereIsTheExtreme) {
  constexpr int64_t kSize = 83;
  Numbers numbers(kSize * kSize, -kInfinity), diagonal(kSize);
  for (int64_t i = 0; i < kSize; ++i) numbers[i * kSize + i] = kNaN;
  std::iota(diagonal.begin(), diagonal.end(), 0);
  for (ir::DType dtype : {kF32, kF64}) {
    const Tensor x = rig_.RowMajor(dtype, {kSize, kSize}, numbers);
    for (int64_t axis : {0, 1}) {
      for (ir::OpKind kind : {kMax, kMin}) {
        EXPECT_TRUE(Holds(rig_.Run({kind, {x}, {{Attr::kAxes, ir::Ints{axis}}}}), Numbers(kSize, kNaN)));
      }
      for (ir::OpKind kind : {kArgMax, kArgMin})
        EXPECT_TRUE(Holds(rig_.Run({kind, {x}, {{Attr::kAxis, axis}}}), diagonal));
    }
  }
}

TEST_P(ReductionTest, LongSumsDoNotDrift) {
  constexpr int64_t kCount = 20'000'000;
  for (int64_t columns : {1, 2, 32}) {
    Tensor x = {.dtype = kF32, .shape = {kCount / columns, columns}};
    ASSERT_TRUE(rig_.stream().Allocate(x).ok());
    ASSERT_TRUE(rig_.stream().Copy(Tensor::Repeat(kF32, Scalar::Of(0.1f), x.shape), x).ok());
    const double exact = double{0.1f} * static_cast<double>(x.shape[0]);
    EXPECT_NEAR(At(*rig_.Run({kSum, {x}, {{Attr::kAxes, ir::Ints{0}}}}), {0}) / exact, 1, 5e-6);
  }
}

TEST_P(ReductionTest, AnEnormousBroadcastIsReducedAtOnce) {
  Tensor x = rig_.RowMajor(kF32, {2}, {1, 2});
  x.shape = {int64_t{1} << 25, 2, int64_t{1} << 25};
  x.strides = {0, 1, 0};
  EXPECT_TRUE(Holds(rig_.Run({kSum, {x}}), {0x3p50}));
  EXPECT_TRUE(Holds(rig_.Run({kProd, {x}, {{Attr::kAxes, ir::Ints{0, 2}}}}), {1, kInfinity}));
  EXPECT_TRUE(Holds(rig_.Run({kMax, {x}}), {2}));
}

TEST_P(ReductionTest, ScansRunEitherWayAlongAnyAxis) {
  for (int trial = 0; trial < 100; ++trial) {
    const bool product = trial % 4 == 0, exclusive = rig_.Pick(0, 1) == 1, reverse = rig_.Pick(0, 1) == 1;
    const ir::DType dtype = ir::kAllDTypes[rig_.Pick(product ? 3 : 1, 8)];
    const Tensor x = rig_.AnyView(dtype, rig_.PickShape(1 + trial % 3, 20000), -1, 1);
    const int64_t axis = rig_.Pick(0, x.rank() - 1);
    const Numbers expected = MapLines(x, axis, x.shape[axis], [&](const Numbers& line) {
      Numbers totals(line.size());
      double total = product ? 1 : 0;
      for (size_t n = 0; n < line.size(); ++n) {
        const size_t i = reverse ? line.size() - 1 - n : n;
        const double before = std::exchange(total, Combine(product ? kProd : kSum, total, line[i]));
        totals[i] = exclusive ? before : total;
      }
      return totals;
    });
    const ir::Attributes attributes = {{Attr::kAxis, axis}, {Attr::kExclusive, exclusive}, {Attr::kReverse, reverse}};
    ASSERT_TRUE(Holds(rig_.Run({product ? kCumulativeProd : kCumulativeSum, {x}, attributes}), expected)) << trial;
  }
}

TEST_P(ReductionTest, TopKAndArgExtremesKeepTheOrderOfTies) {
  for (int trial = 0; trial < 100; ++trial) {
    const ir::Shape shape = trial < 6 ? ir::Shape{2, 13000} : rig_.PickShape(1 + trial % 3, 10000);
    const Tensor x = rig_.AnyView(ir::kAllDTypes[rig_.Pick(0, 8)], shape, -50, 50);
    const int64_t axis = trial < 6 ? 1 : rig_.Pick(0, x.rank() - 1);
    const int64_t k = rig_.Pick(1, std::max<int64_t>(1, shape[axis] / rig_.PickOf({1, 10})));
    const bool descending = trial % 2 == 0;
    const auto sort = [&](const Numbers& line) {
      Numbers positions(line.size());
      std::iota(positions.begin(), positions.end(), 0);
      std::ranges::sort(positions, {}, [&](size_t i) { return std::pair(descending ? -line[i] : line[i], i); });
      return positions;
    };
    ASSERT_TRUE(Holds(rig_.Run({kTopKIndices, {x}, {{Attr::kAxis, axis}, {Attr::kDescending, descending}}, {k}}),
                      MapLines(x, axis, k, sort)))
        << trial;
    ASSERT_TRUE(
        Holds(rig_.Run({descending ? kArgMax : kArgMin, {x}, {{Attr::kAxis, axis}}}), MapLines(x, axis, 1, sort)))
        << trial;
  }
}

TEST_P(ReductionTest, SortingPutsNaNLastAndTreatsZerosAsEqual) {
  const Tensor x = rig_.RowMajor(kF32, {6}, {-kNaN, 0.0, kInfinity, -0.0, kNaN, -kInfinity});
  EXPECT_TRUE(Holds(rig_.Run({kTopKIndices, {x}, {{Attr::kAxis, int64_t{0}}}, {6}}), {5, 1, 3, 2, 0, 4}));
}

}  // namespace
}  // namespace eddy::kernels::cpu
