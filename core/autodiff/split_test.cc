// The shape of the two halves. The tests under tests/ check their numbers.
#include "core/autodiff/split.h"

#include "absl/strings/str_cat.h"
#include "core/passes/lower.h"
#include "core/passes/simplify.h"
#include "core/text/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace eddy::autodiff {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

// With respect to input 0, for every output.
Split SplitOf(std::string_view source) {
  const std::unique_ptr<ir::Program> program = text::Parse(absl::StrCat("eddy 1 ", source)).value();
  EXPECT_EQ(passes::Lower(*program), absl::OkStatus());
  EXPECT_EQ(passes::Simplify(*program), absl::OkStatus());
  std::vector<int> outputs;
  for (int i = 0; i < std::ssize(program->body().results); ++i) outputs.push_back(i);
  Effort effort(*program);
  return MakeSplit(*program, {.wrt = {0}, .seeded = outputs}, effort).value();
}

std::vector<std::string> SavedTypes(const Split& split) {
  std::vector<std::string> types;
  for (size_t i = 0; i < split.saved.size(); ++i) types.push_back(ToString(split.backward->body().arguments[i]->type));
  return types;
}

int Count(const ir::Program& program, ir::OpKind kind) {
  int count = 0;
  ir::ForEachOp(program.body(), [&](const ir::Op& op) { count += op.kind == kind; });
  return count;
}

// A loop of %n trips over the state %v, which starts as %x; `body` defines %next.
std::string Loop(std::string_view inputs, std::string_view body) {
  return absl::StrCat("(", inputs, R"(, %n: i64[]) {
    %zero = constant(value=i64[] 0) %one = constant(value=i64[] 1)
    %r, %trips = while(%x, %zero) (%v, %i) { %more = less(%i, %n) yield %more } (%v, %i) { )",
                      body, " %j = add(%i, %one) yield %next, %j } yield %r }");
}

TEST(Split, SavesOnlySizesWhereOnlySizesAreRead) {
  const Split split = SplitOf("(%x: f32[n]) { %r = sum(%x) yield %r }");
  EXPECT_THAT(SavedTypes(split), ElementsAre("bool[?, 0]"));
  EXPECT_TRUE(split.saved[0].sizes_only);
}

TEST(Split, SavesAnOutputOrAnInputInItsOwnRole) {
  const Split split = SplitOf("(%x: f32[3]) { %y = exp(%x) %z = sin(%x) yield %y, %z }");
  ASSERT_THAT(split.backward->input_names,
              ElementsAre("x", "output_0", "cotangent_0", "cotangent_1", "supplied_0", "supplied_1"));
  EXPECT_EQ(split.saved[0].role, SavedValue::Role::kInput);
  EXPECT_EQ(split.saved[1].role, SavedValue::Role::kOutput);
  EXPECT_EQ(split.forward->body().results.size(), 2);
}

TEST(Split, ALinearLoopSavesItsTripCountAndNoTape) {
  EXPECT_THAT(SavedTypes(SplitOf(Loop("%x: f32[3], %w: f32[3]", "%next = multiply(%v, %w)"))),
              UnorderedElementsAre("i64[]", "f32[3]"));
}

TEST(Split, AValueThatIsTheSameOnEveryTripIsSavedOnce) {
  const Split split = SplitOf(Loop("%x: f32[3], %w: f32[3]", "%e = exp(%w) %next = multiply(%v, %e)"));
  EXPECT_THAT(SavedTypes(split), UnorderedElementsAre("i64[]", "f32[3]"));
  EXPECT_EQ(Count(*split.backward, ir::OpKind::kExp), 0);
}

TEST(Split, ASizeThatIsTheSameOnEveryTripIsNotTaped) {
  const Split split =
      SplitOf(Loop("%x: f32[a], %w: f32[b]", "%wide = add(%v, %w) %mean = mean(%wide) %next = add(%v, %mean)"));
  EXPECT_EQ(Count(*split.forward, ir::OpKind::kArrayAppend), 0);
}

TEST(Split, ARowOfAnInputIsPickedAgainRatherThanTaped) {
  const Split split =
      SplitOf(Loop("%x: f32[3], %rows: f32[9, 3]", "%row = gather(%rows, %i, axis=0) %next = multiply(%v, %row)"));
  EXPECT_THAT(SavedTypes(split), UnorderedElementsAre("i64[]", "f32[9, 3]"));
}

TEST(Split, ATapeKeepsTheSizesThatDoNotChange) {
  const Split split = SplitOf(Loop("%x: f32[b, 3]", "%next = tanh(%v)"));
  EXPECT_THAT(text::Print(*split.backward), testing::HasSubstr("array<f32[b, 3]>"));
  EXPECT_EQ(passes::Lower(*split.backward), absl::OkStatus());
  EXPECT_EQ(Count(*split.backward, ir::OpKind::kBroadcastSize), 0);
}

TEST(Split, TheGuardsOfALoopFoldAwayOnceItsCotangentIsKnown) {
  const Split split = SplitOf(Loop("%x: f32[3]", "%next = tanh(%v)"));
  EXPECT_EQ(Count(*SpecializeBackward(*split.backward, {true}).value(), ir::OpKind::kIf), 0);
  EXPECT_EQ(Count(*SpecializeBackward(*split.backward, {false}).value(), ir::OpKind::kWhile), 0);
}

TEST(Split, TheBackwardIsPrunedForTheCotangentsThatAreSupplied) {
  const Split split = SplitOf("(%x: f32[]) { %a = sin(%x) %b = sinh(%x) yield %a, %b }");
  const auto pruned = SpecializeBackward(*split.backward, {true, false}).value();
  EXPECT_EQ(Count(*pruned, ir::OpKind::kCos), 1);
  EXPECT_EQ(Count(*pruned, ir::OpKind::kCosh), 0);
}

TEST(Split, EmitsStayInTheForward) {
  const Split split = SplitOf(Loop("%x: f32[3]", R"(emit(%v, name="v") %next = tanh(%v))"));
  EXPECT_EQ(Count(*split.forward, ir::OpKind::kEmit), 1);
  EXPECT_EQ(Count(*split.backward, ir::OpKind::kEmit), 0);
}

TEST(Split, TheDepthOfTheBackwardDoesNotGrowWithTheLengthOfTheProgram) {
  std::string source = "(%v0: f32[], %p: bool[], %c: f32[]) {";
  for (int i = 0; i < 500; ++i) {
    absl::StrAppend(&source, " %s", i, " = sin(%v", i, ") %q", i, " = less(%s", i, ", %c)");
    absl::StrAppend(&source, " %v", i + 1, " = if(%q", i, ") { yield %s", i, " } { yield %c }");
  }
  EXPECT_LE(Depth(SplitOf(source + " yield %v500 }").backward->body()), 3);
}

}  // namespace
}  // namespace eddy::autodiff
