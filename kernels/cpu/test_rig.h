// Launches single kernels on tensors of many layouts, for tests.
#ifndef EDDY_KERNELS_CPU_TEST_RIG_H_
#define EDDY_KERNELS_CPU_TEST_RIG_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "kernels/cpu/cpu_device.h"

namespace eddy::kernels::cpu {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Elements in row-major order.
using Numbers = std::vector<double>;

// Visits every index of the shape in row-major order.
void ForEachIndex(const ir::Shape& shape, absl::FunctionRef<void(const ir::Ints&)> visit);
int64_t FlatIndex(const ir::Shape& shape, const ir::Ints& index);
double At(const Tensor& tensor, const ir::Ints& index);
Numbers ToNumbers(const Tensor& tensor);
// What the dtype makes of a number. For an integer dtype it must be whole, and wraps.
double Stored(ir::DType dtype, double number);

// Whether the tensor is dense, and holds exactly what its dtype makes of `expected`. NaN matches NaN.
testing::AssertionResult Holds(const absl::StatusOr<Tensor>& tensor, const Numbers& expected);

struct Call {
  ir::OpKind kind;
  std::vector<Tensor> operands;
  ir::Attributes attributes;
  ir::Ints sizes;
  uint64_t donated = 0;
};

// Stops the run at a chosen poll.
class Fuse final : public RunControl {
 public:
  void BlowAfter(int64_t polls) {
    polls_left_ = polls;
    interrupted_ = true;
  }

 private:
  absl::Status Attend() override { return polls_left_-- > 0 ? absl::OkStatus() : absl::CancelledError(); }

  int64_t polls_left_ = 0;
};

// One run on a device.
class Rig {
 public:
  explicit Rig(Device& device) : stream_(device.NewStream(account_, fuse_)), device_(device) {}

  Account& account() { return account_; }
  Fuse& fuse() { return fuse_; }
  Stream& stream() { return *stream_; }

  // Both ends are included.
  int64_t Pick(int64_t low, int64_t high) { return std::uniform_int_distribution<int64_t>(low, high)(random_); }
  int64_t PickOf(const ir::Ints& choices) { return choices[Pick(0, std::ssize(choices) - 1)]; }
  // Sizes of 1, odd ones and long ones, for at most `limit` elements.
  ir::Shape PickShape(int rank, int64_t limit);

  Tensor RowMajor(ir::DType dtype, const ir::Shape& shape, const Numbers& numbers);
  // Row-major fractions, whose sums depend on their order.
  Tensor Noise(const ir::Shape& shape);
  // Whole numbers in a random layout: permuted, with gaps, reversed, and if `may_repeat` broadcast or immediate.
  Tensor AnyView(ir::DType dtype, const ir::Shape& shape, int low, int high, bool may_repeat = true);

  // As the interpreter does, gives an empty result without a launch.
  absl::StatusOr<Tensor> Run(const Call& call);

 private:
  Account account_{int64_t{1} << 30};
  Fuse fuse_;
  const std::unique_ptr<Stream> stream_;
  Device& device_;
  std::mt19937_64 random_{7};
};

// Its parameter is the Highway target to run on. Instantiate it with EDDY_TEST_ON_EACH_TARGET.
class KernelTest : public testing::TestWithParam<int64_t> {
 public:
  static std::vector<int64_t> Targets();
  static std::string TargetName(const testing::TestParamInfo<int64_t>& info);

 protected:
  KernelTest();
  ~KernelTest() override;

  const std::unique_ptr<Device> device_ = NewDevice(3, int64_t{1} << 26);
  Rig rig_{*device_};
};

#define EDDY_TEST_ON_EACH_TARGET(Suite) \
  using Suite = KernelTest;             \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(KernelTest::Targets()), KernelTest::TargetName)

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_TEST_RIG_H_
