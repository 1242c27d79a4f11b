#include "kernels/cpu/jit/compiler.h"

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace eddy::kernels::cpu {
namespace {

Source Adding(int number) {
  return {absl::StrCat("define i64 @f0(i64 %x) {\n %y = add i64 %x, ", number, "\n ret i64 %y\n}")};
}

int64_t Call(const Compilation& compilation, int64_t x) {
  RunControl control;
  return compilation.Find(Tier::kCompiled, control).value()->Get<int64_t (*)(int64_t)>(0)(x);
}

TEST(Compiler, CompilesOneSourceOnce) {
  Compiler compiler(1 << 20);
  const auto first = compiler.Request(Adding(3));
  EXPECT_EQ(compiler.Request(Adding(3)), first);
  EXPECT_EQ(Call(*first, 4), 7);
  EXPECT_EQ(compiler.Request(Adding(3)), first);
  EXPECT_EQ(Call(*compiler.Request(Adding(5)), 4), 9);
}

TEST(Compiler, ForgetsWhatWasNotAskedForLongestButKeepsItCallable) {
  Compiler compiler(100'000);
  const auto first = compiler.Request(Adding(0));
  // Only what has been compiled can be forgotten.
  EXPECT_EQ(Call(*first, 1), 1);
  std::weak_ptr<const Compilation> second;
  for (int number = 1; number < 30; ++number) {
    const auto other = compiler.Request(Adding(number));
    EXPECT_EQ(Call(*other, 1), number + 1);
    if (number == 1) second = other;
  }
  EXPECT_TRUE(second.expired());
  EXPECT_NE(compiler.Request(Adding(0)), first);
  EXPECT_EQ(Call(*first, 4), 4);
}

TEST(Compiler, TakesNoMoreRequestsWhileTooMuchIsHeld) {
  Compiler compiler(20'000);
  std::vector<std::shared_ptr<const Compilation>> held;
  while (auto next = compiler.Request(Adding(static_cast<int>(held.size())))) {
    ASSERT_EQ(Call(*next, 0), std::ssize(held));
    ASSERT_LT(held.size(), 10);
    held.push_back(std::move(next));
  }
  held.clear();
  EXPECT_EQ(Call(*compiler.Request(Adding(100)), 1), 101);
}

TEST(Compiler, TakesNoSourceThatIsTooLong) {
  Compiler compiler(1 << 30);
  Source source = Adding(3);
  source.text.resize(Compiler::kLongestSource, ' ');
  EXPECT_EQ(Call(*compiler.Request(source), 4), 7);
  source.text += ' ';
  EXPECT_EQ(compiler.Request(source), nullptr);
}

TEST(Compiler, AFailureReachesOnlyARunThatWaits) {
  Compiler compiler(1 << 20);
  RunControl control;
  const auto broken = compiler.Request({"define nonsense"});
  EXPECT_FALSE(broken->Find(Tier::kCompiled, control).ok());
  EXPECT_EQ(broken->Find(Tier::kAutomatic, control).value(), nullptr);
}

}  // namespace
}  // namespace eddy::kernels::cpu
