#include <string>

#include "absl/strings/str_cat.h"
#include "core/passes/lower.h"
#include "core/passes/simplify.h"
#include "core/text/text.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace eddy::passes {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Pass = absl::Status (*)(ir::Program&);

std::string After(Pass pass, std::string_view source) {
  auto program = text::Parse(absl::StrCat("eddy 1 ", source));
  const absl::Status status = program.ok() ? pass(**program) : program.status();
  EXPECT_EQ(status, absl::OkStatus());
  return status.ok() ? text::Print(**program, {.locations = false}) : "";
}

std::string Printed(std::string_view source) {
  return After([](ir::Program&) { return absl::OkStatus(); }, source);
}

TEST(Lower, AddsNoBroadcastWhereSizesAreProvedEqual) {
  constexpr char kSource[] = "(%x: f32[?], %s: f32[]) { %y = exp(%x) %z = add(%x, %y) %r = multiply(%z, %s) yield %r }";
  EXPECT_EQ(After(Lower, kSource), Printed(kSource));
}

TEST(Lower, BroadcastsSizesThatMayDiffer) {
  EXPECT_EQ(After(Lower, "(%x: f32[n], %y: f32[m]) { %r = add(%x, %y) yield %r }"),
            Printed(R"((%x: f32[n], %y: f32[m]) {
    %n = size(%x, axis=0) %m = size(%y, axis=0) %k = broadcast_size(%n, %m)
    %a = broadcast(%x, %k) %b = broadcast(%y, %k) %r = add(%a, %b) yield %r })"));
}

TEST(Lower, BroadcastsOnlyTheOperandThatNeedsIt) {
  EXPECT_EQ(After(Lower, "(%x: f32[n, 3], %b: f32[3]) { %r = add(%x, %b) yield %r }"),
            Printed(R"((%x: f32[n, 3], %b: f32[3]) {
    %n = size(%x, axis=0) %three = constant(value=i64[] 3) %wide = broadcast(%b, %n, %three)
    %r = add(%x, %wide) yield %r })"));
}

TEST(Lower, LeavesNoCompositeAndKeepsTheSizesOfItsResult) {
  const std::string lowered = After(Lower, "(%x: f16[n, m]) { %y = softmax(%x, axis=1) %r = add(%x, %y) yield %r }");
  EXPECT_THAT(lowered, Not(HasSubstr("softmax")));
  EXPECT_THAT(lowered, Not(HasSubstr("broadcast_size")));
  EXPECT_THAT(lowered, HasSubstr(": f32[n, m]"));
}

TEST(Simplify, DropsDeadCodeButNoEffect) {
  EXPECT_EQ(
      After(Simplify, R"((%x: f32[], %p: bool[]) {
              %unused = exp(%x) %y = log(%x)
              %also = if(%p) { emit(%y, name="y") %t = sin(%x) yield %t } { yield %x }
              yield %x })"),
      Printed(R"((%x: f32[], %p: bool[]) { %y = log(%x) if(%p) { emit(%y, name="y") yield } { yield } yield %x })"));
}

TEST(Simplify, DropsCarriedValuesThatOnlyFeedThemselves) {
  EXPECT_EQ(
      After(Simplify, R"((%x: f32[], %p: bool[]) {
              %r, %dead = while(%x, %x) (%a, %b) { yield %p } (%a, %b) { %c = exp(%a) %d = add(%a, %b) yield %c, %d }
              yield %r })"),
      Printed("(%x: f32[], %p: bool[]) { %r = while(%x) (%a) { yield %p } (%a) { %c = exp(%a) yield %c } yield %r }"));
}

TEST(Simplify, TurnsAnUnchangedCarriedValueIntoACapture) {
  EXPECT_EQ(After(Simplify, R"((%x: f32[], %w: f32[], %p: bool[]) {
              %r, %same = while(%x, %w) (%a, %b) { yield %p } (%a, %b) { %c = add(%a, %b) yield %c, %b }
              yield %r, %same })"),
            Printed(R"((%x: f32[], %w: f32[], %p: bool[]) {
              %r = while(%x) (%a) { yield %p } (%a) { %c = add(%a, %w) yield %c } yield %r, %w })"));
}

TEST(Simplify, FollowsAPredicateRoundALoop) {
  constexpr char kLoop[] = R"((%x: f32[], %p: bool[]) {
    %yes = constant(value=bool[] true)
    %r, %last = while(%x, %yes) (%a, %f) { yield %p } (%a, %f) {
      %b = if(%f) { %t = exp(%a) yield %t } { %t = log(%a) yield %t }
      %next = bitwise_)";
  EXPECT_EQ(
      After(Simplify, absl::StrCat(kLoop, "or(%f, %p) yield %b, %next } yield %r }")),
      Printed("(%x: f32[], %p: bool[]) { %r = while(%x) (%a) { yield %p } (%a) { %b = exp(%a) yield %b } yield %r }"));
  EXPECT_THAT(After(Simplify, absl::StrCat(kLoop, "and(%f, %p) yield %b, %next } yield %r }")), HasSubstr("log("));
}

TEST(Simplify, KeepsAnAdditionOfZeroThatAUserWrote) {
  constexpr char kSource[] = "(%x: f32[]) { %z = constant(value=f32[] 0) %r = add(%x, %z) yield %r }";
  EXPECT_EQ(After(Simplify, kSource), Printed(kSource));
}

TEST(Simplify, AddsNoErrorWhenItLearnsASize) {
  EXPECT_THAT(After(Simplify, R"((%x: f32[2], %y: f32[3], %p: bool[]) {
                %yes = constant(value=bool[] true)
                %v = if(%yes) { yield %x } { yield %y }
                %r = if(%p) { %t = add(%v, %y) yield %t } { yield %y }
                yield %r })"),
              HasSubstr("add(%x, %y)"));
}

}  // namespace
}  // namespace eddy::passes
