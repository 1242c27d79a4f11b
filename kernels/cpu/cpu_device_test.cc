#include <string>
#include <thread>
#include <vector>

#include "kernels/cpu/test_rig.h"

namespace eddy::kernels::cpu {
namespace {

using enum ir::DType;
using enum ir::OpKind;
using ir::Attr;

EDDY_TEST_ON_EACH_TARGET(CpuDeviceTest);

// One for each way of sharing work among threads.
std::vector<Call> LargeCalls(Rig& rig) {
  const Tensor square = rig.Noise({300, 300}), images = rig.Noise({4, 16, 20, 20}), w = rig.Noise({16, 16, 3, 3});
  const Tensor rows = rig.AnyView(kI64, {300}, 0, 9, false);
  const ir::Attributes first_axis = {{Attr::kAxis, int64_t{0}}};
  return {{kTanh, {square}},
          {kSum, {square}},
          {kSum, {square}, {{Attr::kAxes, ir::Ints{0}}}},
          {kCumulativeSum, {square}, first_axis},
          {kTopKIndices, {square}, first_axis, {7}},
          {kScatterAdd, {square, square, rows}, first_axis},
          {kMatMul, {square, square}},
          {kMatMul, {rig.Noise({9, 300}), square}},
          {kConv, {images, w}},
          {kConvInputGrad, {images, w}, {}, {22, 22}},
          {kConvWeightGrad, {images, rig.Noise({4, 16, 18, 18})}, {}, {3, 3}},
          {kAvgPoolGrad, {images}, {{Attr::kWindow, ir::Ints{3, 3}}, {Attr::kStrides, ir::Ints{1, 1}}}, {22, 22}}};
}

TEST_P(CpuDeviceTest, ConcurrentRunsGetTheBitsOfARunAlone) {
  const std::vector<Call> calls = LargeCalls(rig_);
  std::vector<Numbers> alone;
  for (const Call& call : calls) alone.push_back(ToNumbers(*rig_.Run(call)));
  std::vector<std::jthread> runs;
  for (size_t run = 0; run < 4; ++run) {
    runs.emplace_back([&, run] {
      Rig rig(*device_);
      for (size_t turn = 0; turn < 3 * calls.size(); ++turn) {
        const size_t i = (turn + run / 2) % calls.size();
        EXPECT_TRUE(Holds(rig.Run(calls[i]), alone[i])) << ir::Info(calls[i].kind).name;
      }
    });
  }
}

TEST_P(CpuDeviceTest, AStoppedRunGetsItsErrorFromEveryLargeKernel) {
  const std::vector<Call> calls = LargeCalls(rig_);
  rig_.fuse().BlowAfter(0);
  for (const Call& call : calls) EXPECT_EQ(rig_.Run(call).status(), absl::CancelledError()) << ir::Info(call.kind).name;
}

TEST_P(CpuDeviceTest, AKernelThatWouldTakeHoursStopsPartWay) {
  constexpr int64_t kLong = int64_t{1} << 46;
  const auto zeros = [](ir::DType dtype, const ir::Shape& shape) { return Tensor::Repeat(dtype, {}, shape); };
  Tensor long_rows = rig_.Noise({1 << 20});
  long_rows.shape = {1 << 20, 1 << 20};
  long_rows.strides = {0, 1};
  const std::vector<Call> calls = {
      {kMatMul, {zeros(kF32, {2, kLong}), zeros(kF32, {kLong, 2})}},
      {kMatMul, {zeros(kI64, {1, kLong}), zeros(kI64, {kLong, 1})}},
      {kTopKIndices, {zeros(kF16, {kLong})}, {{Attr::kAxis, int64_t{0}}}, {2}},
      {kArgMax, {long_rows}, {{Attr::kAxis, int64_t{1}}}},
      {kConv, {zeros(kF32, {1, 1, 1 << 22}), zeros(kF32, {1, 1, 1 << 21})}},
      {kMaxPool, {zeros(kF32, {1, 1, 1 << 22})}, {{Attr::kWindow, ir::Ints{1 << 21}}, {Attr::kStrides, ir::Ints{1}}}}};
  for (const Call& call : calls) {
    rig_.fuse().BlowAfter(12);
    EXPECT_EQ(rig_.Run(call).status(), absl::CancelledError()) << ir::Info(call.kind).name;
  }
}

TEST_P(CpuDeviceTest, RefusedMemoryIsAnErrorAndLeaksNothing) {
  const std::vector<Call> calls = LargeCalls(rig_);
  for (const Call& call : calls) {
    for (int64_t left : {0, 1000, 100'000, 400'000}) {
      const int64_t used = rig_.account().used();
      const Reservation rest = *Reservation::Make(rig_.account(), rig_.account().limit() - used - left);
      const absl::Status status = rig_.Run(call).status();
      EXPECT_TRUE(absl::IsResourceExhausted(status) || (status.ok() && left > 0)) << status;
      EXPECT_EQ(rig_.account().used(), rig_.account().limit() - left);
    }
  }
}

TEST_P(CpuDeviceTest, BytesAreWrittenAndReadFromAnyStart) {
  Tensor view = rig_.RowMajor(kU8, {1 << 20}, Numbers(1 << 20, '.'));
  view.offset = 2;
  view.shape[0] -= 2;
  const std::string written(900'000, 'x');
  ASSERT_TRUE(rig_.stream().Write(written, view, 3).ok());
  std::string read(written.size() + 2, '?');
  ASSERT_TRUE(rig_.stream().Read(view, 2, absl::MakeSpan(read)).ok());
  EXPECT_TRUE(read == "." + written + ".");
  EXPECT_EQ(At(view, {3}), 'x');
}

}  // namespace
}  // namespace eddy::kernels::cpu
