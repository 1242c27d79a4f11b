// How the interpreter uses memory, and its arrays against a plain model.
#include <cmath>
#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "core/passes/lower.h"
#include "core/runtime/plan.h"
#include "core/text/text.h"
#include "gtest/gtest.h"
#include "kernels/cpu/cpu_device.h"

namespace eddy::runtime {
namespace {

using ir::DType;

class RuntimeTest : public testing::Test {
 protected:
  ~RuntimeTest() override { EXPECT_EQ(account_.used(), 0); }

  Tensor Ones(int64_t size) {
    Tensor ones = Tensor::Repeat(DType::kF32, Scalar::Of(1.0f), {size});
    EXPECT_EQ(MakeWritable(ones, context_.stream()), absl::OkStatus());
    return ones;
  }

  float At(const Value& value, int64_t index) {
    Tensor element = Row(std::get<Tensor>(value), index);
    EXPECT_EQ(Settle(element, context_.stream()), absl::OkStatus());
    return element.immediate.As<float>();
  }

  // Notes the bytes that are in use at each emit.
  absl::StatusOr<std::vector<Value>> Run(std::string_view source, Value input) {
    std::unique_ptr<ir::Program> program = text::Parse(absl::StrCat("eddy 1 ", source)).value();
    EDDY_RETURN_IF_ERROR(passes::Lower(*program));
    EDDY_ASSIGN_OR_RETURN(const auto plan, Plan::Make(std::move(program), context_));
    std::vector<Value> inputs;
    inputs.push_back(std::move(input));
    return plan->Run(std::move(inputs), context_, [&](std::string_view, const Value&) {
      used_at_emits_.push_back(account_.used());
      return absl::OkStatus();
    });
  }

  static std::string Loop(std::string_view body) {
    return absl::StrCat(R"((%x: f32[n]) {
      %zero = constant(value=i64[] 0) %one = constant(value=i64[] 1) %end = constant(value=i64[] 50)
      %r, %trips = while(%x, %zero) (%v, %i) { %more = less(%i, %end) yield %more } (%v, %i) { )",
                        body, R"( emit(%i, name="") %j = add(%i, %one) yield %next, %j } yield %r })");
  }

  static constexpr int64_t kSize = 1 << 18, kBytes = 4 * kSize;
  kernels::Account account_{16 * kBytes};
  std::unique_ptr<kernels::Device> device_ = kernels::cpu::NewDevice(1, 16 * kBytes);
  kernels::MemoryPool host_{kernels::NewHostMemory, kBytes};
  kernels::RunControl control_;
  Context context_{*device_, host_, account_, control_};
  std::vector<int64_t> used_at_emits_;
};

TEST_F(RuntimeTest, ALoopUpdatesItsStateInPlaceThroughABranch) {
  Tensor x = Ones(kSize);
  const void* address = x.buffer.address();
  const auto outputs = Run(Loop(R"(%e = gather(%v, %i, axis=0) %p = greater_equal(%i, %one)
      %next = if(%p) { %u = scatter_add(%v, %e, %i, axis=0) %w = add(%u, %e) yield %w } { yield %v })"),
                           std::move(x));
  ASSERT_EQ(outputs.status(), absl::OkStatus());
  EXPECT_EQ(std::get<Tensor>((*outputs)[0]).buffer.address(), address);
  EXPECT_LT(device_->memory().cached_bytes(), kBytes);
  // Each of 49 trips doubles the elements that are still ahead of it.
  EXPECT_EQ(At((*outputs)[0], kSize - 1), std::ldexp(1.0f, 49));
}

TEST_F(RuntimeTest, AnInputThatIsSharedIsNeverOverwritten) {
  const Value x = Ones(kSize);
  const auto outputs = Run(Loop("%next = add(%v, %v)"), x);
  ASSERT_EQ(outputs.status(), absl::OkStatus());
  EXPECT_EQ(At(x, 0), 1);
  EXPECT_EQ(At((*outputs)[0], 0), std::ldexp(1.0f, 50));
}

TEST_F(RuntimeTest, ValuesAreFreedAtTheirLastUse) {
  ASSERT_EQ(Run(Loop("%a = sin(%v) %b = cos(%v) %unused = exp(%v) %next = add(%a, %b)"), Ones(kSize)).status(),
            absl::OkStatus());
  ASSERT_EQ(used_at_emits_.size(), 50);
  for (int64_t used : used_at_emits_) EXPECT_LT(used, kBytes * 3 / 2);
}

TEST_F(RuntimeTest, ARunThatPassesTheLimitFailsAndLeavesNothingCharged) {
  const absl::Status status = Run(Loop("%next = concat(%v, %v, axis=0)"), Ones(kSize)).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
  EXPECT_TRUE(status.message().starts_with("concat at <text>:3")) << status;
}

TEST_F(RuntimeTest, ArraysAndTheirSnapshotsAgreeWithAMap) {
  // The last is too large to be packed.
  for (const ir::Shape& shape : {ir::Shape{}, ir::Shape{2}, ir::Shape{100}}) {
    std::mt19937_64 random(7);
    using Model = std::map<int64_t, uint64_t>;
    std::vector<std::pair<Array, Model>> versions = {{Array(DType::kI64, 1, shape), {}}};
    for (uint64_t step = 1; step <= 4000; ++step) {
      if (random() % 200 == 0) versions.push_back(versions[random() % versions.size()]);
      auto& [array, model] = versions[random() % versions.size()];
      const auto index = static_cast<int64_t>(random() % (random() % 50 == 0 ? uint64_t{1} << 40 : 300));
      if (random() % 3 == 0) {
        EXPECT_EQ(IsAbsent(array.Take(index, context_).value()), model.erase(index) == 0);
      } else {
        ASSERT_EQ(array.Set(index, Tensor::Repeat(DType::kI64, {step}, shape), context_), absl::OkStatus());
        model[index] = step;
      }
    }
    for (const auto& [array, model] : versions) {
      Model found;
      const auto collect = [&](int64_t index, const Value& element) {
        const Tensor& tensor = std::get<Tensor>(element);
        found[index] = tensor.is_immediate()
                           ? tensor.immediate.bits
                           : static_cast<const uint64_t*>(tensor.buffer.address())[tensor.offset + tensor.size() - 1];
        return absl::OkStatus();
      };
      ASSERT_EQ(array.ForEach(collect), absl::OkStatus());
      EXPECT_EQ(found, model);
      EXPECT_EQ(array.filled(), model.size());
    }
  }
}

TEST_F(RuntimeTest, AWriteToASnapshotCopiesLittle) {
  Array array(DType::kF64, 1, {});
  for (int64_t i = 0; i < 100'000; ++i)
    ASSERT_EQ(array.Set(i, Tensor::Repeat(DType::kF64, {}), context_), absl::OkStatus());
  Array snapshot = array;
  ASSERT_EQ(snapshot.Set(5, Tensor::Repeat(DType::kF64, {1}), context_), absl::OkStatus());
  MemoryTally tally;
  const int64_t whole = tally.Add(array), added = tally.Add(snapshot);
  // Leaves of 256 numbers, branches of 32 leaves, the root, and the snapshot's copy of one of each. For each block the
  // account also pays for what the heap adds.
  constexpr int64_t kBlocks = 391 + 13 + 1 + 3, kHeapBytes = 64;
  EXPECT_EQ(whole + added + kBlocks * kHeapBytes, account_.used());
  EXPECT_LT(whole, 100'000 * 12);
  EXPECT_LT(added, whole / 100);
}

TEST_F(RuntimeTest, AReshapeIsAViewWhereTheStridesAllow) {
  Tensor matrix = Ones(24);
  ASSERT_EQ(Reshape(matrix, {2, 3, 4}, context_.stream()), absl::OkStatus());
  Tensor turned = matrix;
  Transpose(turned, {2, 0, 1});
  Tensor merged = turned;
  ASSERT_EQ(Reshape(merged, {2, 2, 6}, context_.stream()), absl::OkStatus());
  EXPECT_EQ(merged.buffer.address(), matrix.buffer.address());
  EXPECT_EQ(merged.strides, (ir::Ints{2, 1, 4}));
  ASSERT_EQ(Reshape(turned, {8, 3}, context_.stream()), absl::OkStatus());
  EXPECT_NE(turned.buffer.address(), matrix.buffer.address());
}

}  // namespace
}  // namespace eddy::runtime
