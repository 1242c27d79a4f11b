// Work on programs can be stopped at any poll, and what it takes and keeps is charged.
#include <malloc.h>

#include <limits>

#include "absl/strings/str_cat.h"
#include "core/engine/split_function.h"
#include "core/text/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernels/cpu/cpu_device.h"

namespace eddy::engine {
namespace {

class CountingControl final : public kernels::RunControl {
 public:
  CountingControl() { interrupted_ = true; }

  int64_t polls = 0;
  int64_t allowed = std::numeric_limits<int64_t>::max();

 private:
  absl::Status Attend() override { return polls++ < allowed ? absl::OkStatus() : absl::CancelledError("stopped"); }
};

constexpr std::string_view kVaried = R"(eddy 1 (%0: f64[n], %end: i64[]) {
  %zero = constant(value=i64[] 0) %one = constant(value=i64[] 1) %pair = constant(value=f64[2] [1, 2])
  %r, %trips = while(%0, %zero) (%v, %i) { %more = less(%i, %end) yield %more } (%v, %i) {
    %late = greater(%i, %one)
    %next = if(%late) { %c = checkpoint() { %s = softmax(%v, axis=0) yield %s } yield %c } {
      %y = vjp(%v) (%u) { %s = sin(%u) yield %s } %d = pullback(%y, %y) yield %d }
    %j = add(%i, %one) yield %next, %j }
  %scaled = multiply(%r, %pair) yield %scaled })";

class SupervisedWork : public testing::Test {
 protected:
  ~SupervisedWork() override { EXPECT_EQ(account_.used(), 0); }

  absl::StatusOr<std::unique_ptr<Function>> Load(std::string_view text) {
    return Function::Load([&] { return text::Parse(text); }, context_);
  }

  absl::Status LoadPrintAndSplit(std::string_view text, std::optional<int64_t> budget) {
    EDDY_ASSIGN_OR_RETURN(const std::shared_ptr<const Function> function, Load(text));
    const auto print = [&]() -> absl::StatusOr<std::string> { return text::Print(function->source()); };
    EDDY_RETURN_IF_ERROR(runtime::MakeSupervised(context_, print).status());
    return SplitFunction::Make(function, {.wrt = {"0"}, .memory_budget = budget}, context_).status();
  }

  kernels::Account account_{int64_t{1} << 30};
  std::unique_ptr<kernels::Device> device_ = kernels::cpu::NewDevice(1, 0);
  kernels::MemoryPool host_{kernels::NewHostMemory, 0};
  CountingControl control_;
  runtime::Context context_{*device_, host_, account_, control_};
};

TEST_F(SupervisedWork, StopsWhereverItIsToldToAndLeavesNothingCharged) {
  for (const std::optional<int64_t> budget : {std::optional<int64_t>(), std::optional<int64_t>(1 << 20)}) {
    control_.polls = 0;
    control_.allowed = std::numeric_limits<int64_t>::max();
    ASSERT_EQ(LoadPrintAndSplit(kVaried, budget), absl::OkStatus());
    // The last polls are those of destructors, which finish regardless.
    const int64_t stoppable = control_.polls / 10 * 9;
    for (control_.allowed = 0; control_.allowed < stoppable; control_.allowed += 1 + stoppable / 300) {
      control_.polls = 0;
      ASSERT_EQ(LoadPrintAndSplit(kVaried, budget).code(), absl::StatusCode::kCancelled) << control_.allowed;
      ASSERT_EQ(account_.used(), 0);
    }
  }
}

TEST_F(SupervisedWork, StopsWithinALongCommentOrConstant) {
  std::string elements = "0";
  for (int i = 1; i < 100'000; ++i) elements += ",0";
  for (const std::string& text :
       {"#" + std::string(16 << 20, '-'), "eddy 1 { %c = constant(value=u8[1] [" + elements}) {
    control_.polls = 0;
    control_.allowed = 100;
    EXPECT_EQ(Load(text).status().code(), absl::StatusCode::kCancelled);
  }
}

// A sanitizer has an allocator of its own, which is not metered.
#if !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
std::string Chain(int ops) {
  std::string text = "eddy 1 (%0: f64[n]) {";
  for (int i = 0; i < ops; ++i) absl::StrAppend(&text, " %", i + 1, " = sin(%", i, ")");
  return absl::StrCat(text, " yield %", ops, " }");
}

TEST_F(SupervisedWork, AProgramIsChargedWhatTheAllocatorSaysThatItKeeps) {
  const auto heap = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  const std::string text = Chain(20'000);
  const double before = heap();
  const auto function = Load(text);
  ASSERT_EQ(function.status(), absl::OkStatus());
  // Aligned blocks are mapped with room to spare, which is never touched.
  EXPECT_LT(account_.used(), 1.05 * (heap() - before));
  EXPECT_GT(account_.used(), 0.7 * (heap() - before));
}

TEST_F(SupervisedWork, WorkingMemoryCountsEvenIfNothingWouldBeKept) {
  account_.set_limit(1 << 20);
  const std::string unfinished = Chain(20'000).substr(0, 300'000);
  const absl::Status status = Load(unfinished).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kResourceExhausted);
  EXPECT_THAT(status.message(), testing::HasSubstr("memory limit of 1048576 bytes"));
  EXPECT_EQ(Load(Chain(10)).status(), absl::OkStatus());
}
#endif

}  // namespace
}  // namespace eddy::engine
