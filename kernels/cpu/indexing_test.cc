#include <vector>

#include "kernels/cpu/test_rig.h"

namespace eddy::kernels::cpu {
namespace {

using enum ir::DType;
using enum ir::OpKind;
using ir::Attr;

EDDY_TEST_ON_EACH_TARGET(IndexingTest);

TEST_P(IndexingTest, GatherAndScatterAgreeWithPlainLoopsOnAnyLayout) {
  for (int trial = 0; trial < 200; ++trial) {
    const ir::DType dtype = ir::kAllDTypes[rig_.Pick(1, 8)];
    const ir::Shape shape = trial < 4 ? ir::Shape{3, 9000} : rig_.PickShape(1 + trial % 4, 3000);
    const Tensor x = rig_.AnyView(dtype, shape, 0, 9);
    const int64_t axis = trial < 4 ? 0 : rig_.Pick(0, x.rank() - 1), count = rig_.Pick(1, x.rank() - axis);
    const ir::Shape index_shape = rig_.PickShape(trial % 3, trial < 4 ? 5 : 100);
    std::vector<Tensor> operands = {x};
    for (int64_t i = axis; i < axis + count; ++i) {
      const int size = static_cast<int>(shape[i]);
      operands.push_back(rig_.AnyView(kI64, index_shape, -size, size - 1));
    }
    ir::Shape taken(shape.begin(), shape.begin() + axis);
    taken.insert(taken.end(), index_shape.begin(), index_shape.end());
    taken.insert(taken.end(), shape.begin() + axis + count, shape.end());
    const Tensor updates = rig_.AnyView(dtype, taken, 0, 2);

    Numbers gathered, replaced = ToNumbers(x), added = replaced;
    ForEachIndex(taken, [&](const ir::Ints& i) {
      const ir::Ints position(i.begin() + axis, i.begin() + axis + index_shape.size());
      ir::Ints place(i.begin(), i.begin() + axis);
      for (int64_t n = 0; n < count; ++n) {
        place.push_back((static_cast<int64_t>(At(operands[1 + n], position)) + shape[axis + n]) % shape[axis + n]);
      }
      place.insert(place.end(), i.begin() + axis + index_shape.size(), i.end());
      gathered.push_back(At(x, place));
      replaced[FlatIndex(shape, place)] = At(updates, i);
      added[FlatIndex(shape, place)] += At(updates, i);
    });
    ASSERT_TRUE(Holds(rig_.Run({kGather, operands, {{Attr::kAxis, axis}}}), gathered)) << trial;
    operands.insert(operands.begin() + 1, updates);
    ASSERT_TRUE(Holds(rig_.Run({kScatter, operands, {{Attr::kAxis, axis}}}), replaced)) << trial;
    ASSERT_TRUE(Holds(rig_.Run({kScatterAdd, operands, {{Attr::kAxis, axis}}}), added)) << trial;
  }
}

TEST_P(IndexingTest, AnIndexOutOfRangeIsAnError) {
  const ir::Attributes along = {{Attr::kAxis, int64_t{1}}};
  for (int64_t size : {0, 3}) {
    const Tensor x = rig_.Noise({2, size});
    for (int64_t bad : {size, -size - 1, INT64_MAX, INT64_MIN}) {
      const Tensor index = Tensor::Repeat(kI64, Scalar::Of(bad));
      EXPECT_EQ(rig_.Run({kGather, {x, index}, along}).status(), IndexOutOfRange(bad, 1, size));
      if (size == 0) continue;
      EXPECT_EQ(rig_.Run({kScatter, {x, rig_.Noise({2}), index}, along}).status(), IndexOutOfRange(bad, 1, size));
    }
  }
}

TEST_P(IndexingTest, ScatterUpdatesADonatedOperandInPlaceWhateverItsOrder) {
  Call call = {kScatterAdd,
               {rig_.RowMajor(kF32, {2, 3}, {0, 1, 2, 3, 4, 5}), Tensor::Repeat(kF32, Scalar::Of(10.0f), {3}),
                Tensor::Repeat(kI64, Scalar::Of(int64_t{-1}))},
               {{Attr::kAxis, int64_t{0}}}};
  call.operands[0].strides = {1, 2};
  call.donated = 1;
  const absl::StatusOr<Tensor> result = rig_.Run(call);
  EXPECT_TRUE(Holds(result, {0, 2, 4, 11, 13, 15}));
  EXPECT_EQ(result->buffer.address(), call.operands[0].buffer.address());
}

TEST_P(IndexingTest, RepeatedHalfUpdatesAreSummedInF32) {
  for (ir::DType dtype : {kF16, kBF16}) {
    const Tensor x = rig_.RowMajor(dtype, {2}, {7, 0}), ones = rig_.RowMajor(dtype, {8192}, Numbers(8192, 1));
    const Tensor last = Tensor::Repeat(kI64, Scalar::Of(int64_t{1}), {8192});
    EXPECT_TRUE(Holds(rig_.Run({kScatterAdd, {x, ones, last}, {{Attr::kAxis, int64_t{0}}}}), {7, 8192}));
  }
}

TEST_P(IndexingTest, ScatteringNothingKeepsTheOperand) {
  const Tensor x = rig_.Noise({4});
  EXPECT_TRUE(
      Holds(rig_.Run({kScatter, {x, rig_.Noise({0}), Tensor::Repeat(kI64, {}, {0})}, {{Attr::kAxis, int64_t{0}}}}),
            ToNumbers(x)));
}

}  // namespace
}  // namespace eddy::kernels::cpu
