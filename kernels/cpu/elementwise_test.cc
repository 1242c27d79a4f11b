#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/cpu/test_rig.h"
#include "kernels/element_functions.h"

namespace eddy::kernels::cpu {
namespace {

using enum ir::DType;
using enum ir::OpKind;
using ir::Attr;

EDDY_TEST_ON_EACH_TARGET(ElementwiseTest);

Numbers SpecialValues(ir::DType dtype) {
  if (!ir::IsFloat(dtype)) return {0, 1, 2, 3, -1, -7, 8, 31, 64, 127, -128, 255, 0x1p31 - 1, -0x1p31};
  Numbers numbers = {kNaN};
  for (double x : {0.0, 5e-324, 1e-310, 1e-45, 1e-39, 1e-7,    0.3,        0.5, 1.0,        1.5,  2.0,   2.5,
                   9.0, 88.7,   100.0,  709.7, 740.0, 65504.0, 0x1p23 + 1, 3e9, 0x1p52 + 1, 3e38, 1e308, kInfinity}) {
    numbers.insert(numbers.end(), {x, -x});
  }
  return numbers;
}

double ElementFunction(ir::OpKind kind, ir::DType dtype, double a, double b) {
  return ir::VisitDType(dtype, [&]<typename Element>() {
    using T = ir::Computed<Element>;
    return VisitElementFunction(kind, [&]<typename Function>(Function function) -> double {
      if constexpr (std::is_invocable_v<Function, T>) return function(static_cast<T>(a));
      if constexpr (std::is_invocable_v<Function, T, T>) return function(static_cast<T>(a), static_cast<T>(b));
      return kNaN;
    });
  });
}

// In units of the last place of `exact`. A wrong NaN, infinity or sign of 0 is infinitely far.
double UlpsApart(ir::DType dtype, double got, long double exact) {
  const double rounded = Stored(dtype, static_cast<double>(exact));
  if (std::isnan(got) || std::isnan(rounded)) return std::isnan(got) == std::isnan(rounded) ? 0 : kInfinity;
  if (std::signbit(got) != std::signbit(rounded)) return kInfinity;
  if (got == rounded && (exact == rounded || std::isinf(got))) return 0;
  const int fraction_bits = dtype == kF64 ? 52 : dtype == kF32 ? 23 : dtype == kF16 ? 10 : 7;
  const int exponent = std::max(std::ilogb(exact), dtype == kF64 ? -1022 : dtype == kF16 ? -14 : -126);
  return static_cast<double>(std::ldexp(std::abs(got - exact), fraction_bits - exponent));
}

TEST_P(ElementwiseTest, EveryOpAgreesWithItsElementFunctionOnSpecialValues) {
  for (const ir::OpInfo& info : ir::OpTable()) {
    if (info.rule != ir::TypeRule::kElementwise || info.kind == kCast) continue;
    if (info.operands[0].kind != ir::OperandKind::kData) continue;
    for (ir::DType dtype : ir::kAllDTypes) {
      if (!ir::Contains(info.dtypes, dtype)) continue;
      Numbers a, b;
      for (double first : SpecialValues(dtype)) {
        for (double second : SpecialValues(dtype)) {
          if (ir::IsInteger(dtype) && Rejects(info.kind, static_cast<int64_t>(Stored(dtype, second)))) continue;
          a.push_back(Stored(dtype, first));
          b.push_back(Stored(dtype, second));
        }
      }
      Call call = {info.kind, {rig_.RowMajor(dtype, {std::ssize(a)}, a), rig_.RowMajor(dtype, {std::ssize(b)}, b)}};
      call.operands.resize(info.operands.size());
      const Tensor result = *rig_.Run(call);
      const Numbers got = ToNumbers(result);
      const bool transcendental = info.kind >= kExp && info.kind <= kSigmoid;
      for (size_t i = 0; i < got.size(); ++i) {
        double wanted = ElementFunction(info.kind, dtype, a[i], b[i]);
        // The element function overflows on its way to a denormal result.
        if (info.kind == kSigmoid && wanted == 0) wanted = std::exp(a[i]);
        if (ir::IsFloat(result.dtype)) wanted = Stored(dtype, wanted);
        ASSERT_LE(UlpsApart(ir::IsFloat(result.dtype) ? dtype : kF64, got[i], wanted), transcendental ? 3 : 0)
            << info.name << " " << ir::Name(dtype) << " of " << a[i] << ", " << b[i] << " is " << got[i];
      }
    }
  }
}

TEST_P(ElementwiseTest, VectorisedTranscendentalsAreWithinThreeUlps) {
  using Exact = long double (*)(long double);
  const Exact sigmoid = [](long double x) { return 1 / (1 + std::exp(-x)); };
  const std::pair<ir::OpKind, Exact> functions[] = {{kExp, expl},     {kExpm1, expm1l}, {kLog, logl},
                                                    {kLog1p, log1pl}, {kSin, sinl},     {kCos, cosl},
                                                    {kTanh, tanhl},   {kErf, erfl},     {kSigmoid, sigmoid}};
  for (ir::DType dtype : {kF32, kF64}) {
    Numbers x;
    for (int i = 0; i < 20000; ++i) {
      const int64_t bits = rig_.Pick(INT64_MIN, INT64_MAX);
      x.push_back(dtype == kF64 ? std::bit_cast<double>(bits) : std::bit_cast<float>(static_cast<int32_t>(bits)));
      for (double range : {1, 5, 110, 760}) x.push_back(Stored(dtype, static_cast<double>(bits) * 0x1p-63 * range));
      const int64_t quarter_turns = i % 1000;
      x.push_back(Stored(dtype, quarter_turns * std::numbers::pi / 2 + std::ldexp(bits, -63 - i / 1000)));
    }
    for (const auto& [kind, exact] : functions) {
      const Numbers got = ToNumbers(*rig_.Run({kind, {rig_.RowMajor(dtype, {std::ssize(x)}, x)}}));
      double worst = 0;
      for (size_t i = 0; i < x.size(); ++i) worst = std::max(worst, UlpsApart(dtype, got[i], exact(x[i])));
      EXPECT_LE(worst, 3) << ir::Info(kind).name << " " << ir::Name(dtype);
      RecordProperty(absl::StrCat(ir::Info(kind).name, "_", ir::Name(dtype)), absl::StrCat(worst));
    }
  }
}

TEST_P(ElementwiseTest, CastsAgreeWithConvert) {
  for (ir::DType from : ir::kAllDTypes) {
    const Numbers numbers = SpecialValues(from);
    const Tensor x = rig_.RowMajor(from, {std::ssize(numbers)}, numbers);
    for (ir::DType to : ir::kAllDTypes) {
      Numbers expected;
      for (double number : ToNumbers(x)) {
        expected.push_back(ir::IsFloat(from)
                               ? ir::VisitDType(to, [&]<typename T>() { return Convert<double>(Convert<T>(number)); })
                               : number);
      }
      EXPECT_TRUE(Holds(rig_.Run({kCast, {x}, {{Attr::kDType, to}}}), expected)) << "from " << ir::Name(from);
    }
  }
}

TEST_P(ElementwiseTest, HalfCastsAreExactForEveryBitPatternAndRoundTiesToEven) {
  for (ir::DType dtype : {kF16, kBF16}) {
    Tensor halves = {.dtype = dtype, .shape = {1 << 16}};
    ASSERT_TRUE(rig_.stream().Allocate(halves).ok());
    for (int bits = 0; bits < 1 << 16; ++bits) static_cast<uint16_t*>(halves.buffer.address())[bits] = bits;
    const Numbers numbers = ToNumbers(halves);
    EXPECT_TRUE(Holds(rig_.Run({kCast, {halves}, {{Attr::kDType, kF32}}}), numbers));
    Numbers around_ties;
    for (size_t i = 1; i < numbers.size(); ++i) {
      const float tie = static_cast<float>((numbers[i - 1] + numbers[i]) / 2);
      around_ties.insert(around_ties.end(), {tie, std::nextafter(tie, 0.0f), std::nextafter(tie, 2 * tie)});
    }
    const Tensor singles = rig_.RowMajor(kF32, {std::ssize(around_ties)}, around_ties);
    EXPECT_TRUE(Holds(rig_.Run({kCast, {singles}, {{Attr::kDType, dtype}}}), around_ties));
  }
}

TEST_P(ElementwiseTest, OperandsMayHaveAnyLayout) {
  for (int trial = 0; trial < 300; ++trial) {
    const ir::DType dtype = ir::kAllDTypes[rig_.Pick(1, 8)];
    const ir::Shape shape = rig_.PickShape(trial % 5, trial % 16 == 2 ? 100000 : 4000);
    const Tensor a = rig_.AnyView(dtype, shape, 0, 9), mask = rig_.AnyView(kBool, shape, 0, 1);
    const Tensor b = rig_.AnyView(dtype, trial % 7 == 0 ? ir::Shape() : shape, 0, 9);
    Numbers difference, less, selected;
    ForEachIndex(shape, [&](const ir::Ints& i) {
      difference.push_back(At(a, i) - At(b, i));
      less.push_back(At(a, i) < At(b, i));
      selected.push_back(At(mask, i) != 0 ? At(a, i) : At(b, i));
    });
    ASSERT_TRUE(Holds(rig_.Run({kSubtract, {a, b}}), difference)) << trial;
    ASSERT_TRUE(Holds(rig_.Run({kLess, {a, b}}), less)) << trial;
    ASSERT_TRUE(Holds(rig_.Run({kSelect, {mask, a, b}}), selected)) << trial;
  }
}

TEST_P(ElementwiseTest, CopyAndAddWriteAnyViewAndNothingElse) {
  for (int trial = 0; trial < 200; ++trial) {
    const ir::DType dtype = ir::kAllDTypes[rig_.Pick(1, 8)];
    const ir::Shape shape = rig_.PickShape(trial % 5, trial % 16 == 2 ? 100000 : 4000);
    const Tensor source = rig_.AnyView(dtype, shape, 1, 9), target = rig_.AnyView(dtype, shape, 0, 0, false);
    ASSERT_TRUE(rig_.stream().Copy(source, target).ok());
    ASSERT_TRUE(rig_.stream().Add(source, target).ok());
    Numbers doubled = ToNumbers(source);
    for (double& number : doubled) number *= 2;
    ASSERT_EQ(ToNumbers(target), doubled) << trial;
    int64_t last = target.offset;
    for (int axis = 0; axis < target.rank(); ++axis)
      last += std::max<int64_t>(0, target.strides[axis] * (shape[axis] - 1));
    const Numbers all = ToNumbers({.dtype = dtype, .buffer = target.buffer, .shape = {last + 1}, .strides = {1}});
    ASSERT_EQ(last + 1 - std::ranges::count(all, 0), target.size()) << trial;
  }
}

TEST_P(ElementwiseTest, TheResultFollowsTheLayoutOfItsOperand) {
  Tensor x = rig_.Noise({4, 6});
  x.strides = {1, 4};
  EXPECT_EQ(rig_.Run({kAdd, {Tensor::Repeat(kF32, {}, {4, 6}), x}})->strides, x.strides);
}

TEST_P(ElementwiseTest, ADonatedOperandIsOverwrittenOnlyIfNothingElseSeesIt) {
  for (int64_t rows : {3, 3000}) {
    Call call = {kTanh, {rig_.Noise({rows, 37})}};
    const Numbers before = ToNumbers(call.operands[0]), expected = ToNumbers(*rig_.Run(call));
    call.donated = 1;
    {
      const Tensor alias = call.operands[0];
      EXPECT_TRUE(Holds(rig_.Run(call), expected));
      EXPECT_TRUE(Holds(alias, before));
    }
    const absl::StatusOr<Tensor> result = rig_.Run(call);
    EXPECT_TRUE(Holds(result, expected));
    EXPECT_EQ(result->buffer.address(), call.operands[0].buffer.address());
  }
}

TEST_P(ElementwiseTest, OneBadIntegerOperandFailsTheLaunch) {
  for (int64_t size : {1, 50000}) {
    Numbers numbers(size, 2);
    for (ir::OpKind kind : {kFloorDivide, kRemainder, kPow}) {
      numbers.back() = kind == kPow ? -1 : 0;
      const Tensor x = rig_.RowMajor(kI32, {size}, numbers);
      EXPECT_EQ(rig_.Run({kind, {x, x}}).status(), Rejection(kind));
    }
  }
}

TEST_P(ElementwiseTest, IotaWrapsOrRoundsToItsDType) {
  Numbers expected(40000);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = static_cast<double>(i);
  for (ir::DType dtype : {kI8, kI64, kBF16, kF32}) {
    EXPECT_TRUE(Holds(rig_.Run({kIota, {}, {{Attr::kDType, dtype}}, {40000}}), expected));
  }
}

}  // namespace
}  // namespace eddy::kernels::cpu
