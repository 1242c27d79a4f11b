#include <vector>

#include "kernels/cpu/test_rig.h"

namespace eddy::kernels::cpu {
namespace {

using enum ir::DType;
using enum ir::OpKind;

EDDY_TEST_ON_EACH_TARGET(MatMulTest);

Numbers PlainProduct(const Tensor& a, const Tensor& b) {
  const Numbers left = ToNumbers(a), right = ToNumbers(b);
  const int64_t m = a.shape[a.rank() - 2], k = a.shape.back(), n = b.shape.back();
  const int64_t rows = ir::ElementCount(absl::MakeSpan(a.shape).first(a.rank() - 1));
  Numbers sums(rows * n);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t p = 0; p < k; ++p) {
      const double* row = &right[(i / m * k + p) * n];
      for (int64_t j = 0; j < n; ++j) sums[i * n + j] += left[i * k + p] * row[j];
    }
  }
  return sums;
}

TEST_P(MatMulTest, BatchesOfAnySizeLayoutAndDTypeAreMultiplied) {
  for (int trial = 0; trial < 500; ++trial) {
    const ir::DType dtype = trial % 2 == 0 ? kF32 : ir::kAllDTypes[rig_.Pick(1, 8)];
    ir::Shape a_shape = rig_.PickShape(trial % 3, 6), b_shape = a_shape;
    const ir::Shape sizes =
        trial % 5 < 3 ? rig_.PickShape(3, 50000) : ir::Shape{rig_.Pick(1, 30), rig_.Pick(0, 40), rig_.Pick(1, 130)};
    a_shape.insert(a_shape.end(), {sizes[0], sizes[1]});
    b_shape.insert(b_shape.end(), {sizes[1], sizes[2]});
    const Tensor a = rig_.AnyView(dtype, a_shape, -3, 3), b = rig_.AnyView(dtype, b_shape, -3, 3);
    ASSERT_TRUE(Holds(rig_.Run({kMatMul, {a, b}}), PlainProduct(a, b))) << trial;
  }
}

TEST_P(MatMulTest, LargeProductsOfAnyLayoutAreMultiplied) {
  for (int trial = 0; trial < 12; ++trial) {
    const int64_t batch = rig_.Pick(1, 2), m = rig_.Pick(200, 300), k = rig_.Pick(200, 300), n = rig_.Pick(200, 300);
    const ir::DType dtype = trial % 6 == 0 ? kF64 : kF32;
    const Tensor a = rig_.AnyView(dtype, {batch, m, k}, -3, 3), b = rig_.AnyView(dtype, {batch, k, n}, -3, 3);
    ASSERT_TRUE(Holds(rig_.Run({kMatMul, {a, b}}), PlainProduct(a, b))) << trial;
  }
}

TEST_P(MatMulTest, AProductTooLongForOneCallIsSummedInParts) {
  constexpr int64_t kSize = 256, kDepth = 20000;
  Numbers numbers(kSize * kDepth), expected;
  for (int64_t i = 0; i < kSize * kDepth; ++i) numbers[i] = static_cast<double>(i / kDepth % 5);
  for (int64_t i = 0; i < kSize * kSize; ++i)
    expected.push_back(static_cast<double>(kDepth * (i / kSize % 5) * (i % kSize % 5)));
  const Tensor a = rig_.RowMajor(kF32, {kSize, kDepth}, numbers);
  const Tensor b = {.dtype = kF32, .buffer = a.buffer, .shape = {kDepth, kSize}, .strides = {1, kDepth}};
  EXPECT_TRUE(Holds(rig_.Run({kMatMul, {a, b}}), expected));
}

TEST_P(MatMulTest, ZeroTimesInfinityIsNaN) {
  for (int64_t size : {1, 19, 260}) {
    const Tensor a = rig_.RowMajor(kF32, {size, size}, Numbers(size * size, 0));
    const Tensor b = rig_.RowMajor(kF32, {size, size}, Numbers(size * size, kInfinity));
    EXPECT_TRUE(Holds(rig_.Run({kMatMul, {a, b}}), Numbers(size * size, kNaN)));
  }
}

}  // namespace
}  // namespace eddy::kernels::cpu
