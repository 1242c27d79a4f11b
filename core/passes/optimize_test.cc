#include "core/passes/optimize.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/passes/lower.h"
#include "core/text/text.h"
#include "gtest/gtest.h"

namespace eddy::passes {
namespace {

// The ops' names, with each region in braces. Constants and sizes are left out.
std::string Outline(const ir::Region& region) {
  std::vector<std::string> names;
  for (const ir::Op* op : region.ops) {
    if (op->kind == ir::OpKind::kConstant || op->kind == ir::OpKind::kSize) continue;
    std::string& name = names.emplace_back(op->info().name);
    for (const ir::Region* inner : op->regions) absl::StrAppend(&name, "{", Outline(*inner), "}");
  }
  return absl::StrJoin(names, " ");
}

std::unique_ptr<ir::Program> Optimized(std::string_view source, Hoisting hoisting = Hoisting::kAll) {
  std::unique_ptr<ir::Program> program = text::Parse(absl::StrCat("eddy 1 ", source)).value();
  EXPECT_EQ(Lower(*program), absl::OkStatus());
  EXPECT_EQ(Optimize(*program, hoisting), absl::OkStatus());
  return program;
}

std::string OpsAfter(std::string_view source) { return Outline(Optimized(source)->body()); }

std::string FusedOps(std::string_view source) {
  const std::unique_ptr<ir::Program> program = Optimized(source);
  Fuse(*program);
  return Outline(program->body());
}

// A loop over %v while its sum is below %s; `body` defines %next.
std::string Loop(std::string_view body) {
  return absl::StrCat(R"((%x: f32[n], %w: f32[n], %s: f32[], %i: i64[], %p: bool[]) {
    %r = while(%x) (%v) { %t = sum(%v) %more = less(%t, %s) yield %more } (%v) { )",
                      body, " yield %next } yield %r }");
}

TEST(Optimize, FoldsConstantsButNotAnError) {
  const auto program =
      Optimized("() { %a = constant(value=i64[] 7) %b = constant(value=i64[] 2) %c = floor_divide(%a, %b) yield %c }");
  EXPECT_EQ(ir::ScalarConstant(program->body().results[0])->IntAt(0), 3);
  EXPECT_EQ(
      OpsAfter("() { %a = constant(value=i64[] 7) %b = constant(value=i64[] 0) %c = floor_divide(%a, %b) yield %c }"),
      "floor_divide");
}

TEST(Optimize, ComputesAnExpressionOnceButRepeatsEffects) {
  EXPECT_EQ(
      OpsAfter(
          R"((%x: f32[n]) { %a = exp(%x) %b = exp(%x) emit(%a, name="a") emit(%b, name="a") %c = add(%a, %b) yield %c })"),
      "exp emit emit add");
  EXPECT_EQ(OpsAfter("(%x: f32[2, 2]) { %a = sum(%x, axes=[0]) %b = sum(%x, axes=[1]) yield %a, %b }"), "sum sum");
}

TEST(Optimize, SharesNothingBetweenBranchesOrWithACheckpoint) {
  EXPECT_EQ(
      OpsAfter("(%x: f32[n], %p: bool[]) { %r = if(%p) { %a = exp(%x) yield %a } { %b = exp(%x) yield %b } yield %r }"),
      "if{exp}{exp}");
  EXPECT_EQ(OpsAfter("(%x: f32[n]) { %a = exp(%x) %r = checkpoint() { %b = exp(%x) yield %b } yield %a, %r }"),
            "exp checkpoint{exp}");
}

TEST(Optimize, DropsViewsThatChangeNothing) {
  EXPECT_EQ(OpsAfter(R"((%x: f32[n, 3]) { %a = transpose(%x, permutation=[1, 0]) %b = transpose(%a, permutation=[1, 0])
      %n = size(%b, axis=0) %m = size(%b, axis=1) %c = broadcast(%b, %n, %m) %d = reshape(%c, %n, %m) yield %d })"),
            "");
}

TEST(Optimize, HoistsWhatIsFreeWithoutAGuard) {
  EXPECT_EQ(OpsAfter(Loop("%e = exp(%s) %next = add(%v, %e)")), "exp while{sum less}{add}");
}

TEST(Optimize, HoistsWhatCostsOrMayFailOnlyIfThereIsATrip) {
  EXPECT_EQ(OpsAfter(Loop("%e = exp(%w) %g = gather(%e, %i, axis=0) %next = add(%v, %g)")),
            "sum less if{exp gather while{sum less}{add}}{}");
}

TEST(Optimize, HoistsOnlyViewsBeforeASplit) {
  const auto program = Optimized(Loop("%e = exp(%w) %g = gather(%w, %i, axis=0) %a = add(%v, %g) %next = add(%a, %e)"),
                                 Hoisting::kViews);
  EXPECT_EQ(Outline(program->body()), "sum less if{gather while{sum less}{exp add add}}{}");
}

TEST(Optimize, KeepsAComputedSizeOfMinusOneAnError) {
  EXPECT_EQ(OpsAfter("(%x: f32[n]) { %a = constant(value=i64[] -1) %b = constant(value=i64[] 1) %c = multiply(%a, %b) "
                     "%r = reshape(%x, %c) yield %r }"),
            "multiply reshape");
}

TEST(Optimize, HoistsNoErrorPastAnEffectOrOutOfABranch) {
  EXPECT_EQ(OpsAfter(Loop(R"(check(%p, message="first") %g = gather(%w, %i, axis=0) %next = add(%v, %g))")),
            "while{sum less}{check gather add}");
  EXPECT_EQ(OpsAfter(Loop("%next = if(%p) { %g = gather(%w, %i, axis=0) %a = add(%v, %g) yield %a } { yield %v }")),
            "while{sum less}{if{gather add}{}}");
}

TEST(Fuse, LetsAReductionWaitSoThatTheChainIsOnePass) {
  EXPECT_EQ(FusedOps("(%x: f32[n]) { %a = exp(%x) %t = sum(%a) %b = multiply(%a, %x) %c = tanh(%b) yield %t, %c }"),
            "fused{exp multiply tanh sum}");
}

TEST(Fuse, DoesNotHoldTheOperandsOfUnrelatedReductionsAllAtOnce) {
  EXPECT_EQ(FusedOps("(%x: f32[n]) { %a = exp(%x) %s = sum(%a) %b = sin(%x) %t = sum(%b) yield %s, %t }"),
            "fused{exp sum} fused{sin sum}");
}

TEST(Fuse, EndsAGroupWhoseReductionIsNeeded) {
  EXPECT_EQ(
      FusedOps("(%x: f32[n]) { %a = exp(%x) %b = sin(%a) %t = sum(%b) %c = divide(%b, %t) %d = cos(%c) yield %d }"),
      "fused{exp sin sum} fused{divide cos}");
}

TEST(Fuse, LeavesOutAReductionThatKeepsALaterAxis) {
  EXPECT_EQ(FusedOps("(%x: f32[n, m]) { %a = exp(%x) %s = sum(%a, axes=[0]) yield %s }"), "exp sum");
}

TEST(Fuse, ReadsATensorBeforeItIsUpdated) {
  EXPECT_EQ(FusedOps("(%x: f32[n], %s: f32[], %i: i64[]) { %a = exp(%x) %u = scatter(%x, %s, %i, axis=0) %b = sin(%a) "
                     "yield %u, %b }"),
            "exp scatter sin");
}

TEST(Fuse, LeavesOutWhatMayFail) {
  EXPECT_EQ(FusedOps("(%x: i64[n]) { %a = negative(%x) %b = remainder(%x, %a) yield %b }"), "negative remainder");
}

TEST(Fuse, AddsAProductIntoItsAccumulator) {
  EXPECT_EQ(FusedOps("(%a: f32[n, n], %s: f32[n, n]) { %p = matmul(%a, %a) %r = accumulate(%s, %p) yield %r }"),
            "matmul_add");
}

// How many products may wait in a loop over %v, where `body` defines %next, and ADD in it defines %s.
int WaitingProducts(std::string_view body) {
  const auto program =
      Optimized(absl::StrCat(R"((%x: f32[n, n], %p: bool[], %n: i64[]) {
    %one = constant(value=i64[] 1)
    %r, %last, %b = while(%x, %one, %x) (%v, %i, %a) { %more = less(%i, %n) yield %more } (%v, %i, %a) {
      %j = add(%i, %one) %c = sin(%a) )",
                             absl::StrReplaceAll(body, {{"ADD", "%t = matmul(%c, %c) %s = accumulate(%v, %t)"}}),
                             " yield %next, %j, %c } yield %r }"));
  Fuse(*program);
  MarkLoopProducts(*program);
  int count = 0;
  ir::ForEachOp(program->body(), [&](const ir::Op& op) { count += op.Find(ir::Attr::kMayWait) != nullptr; });
  return count;
}

TEST(MarkLoopProducts, LetsAProductWaitOnlyIfNothingElseMeetsItsSum) {
  EXPECT_EQ(WaitingProducts("ADD %u = matmul(%c, %x) %next = accumulate(%s, %u)"), 2);
  EXPECT_EQ(WaitingProducts("%next = if(%p) { ADD yield %s } { yield %v }"), 1);
  EXPECT_EQ(WaitingProducts("%next = if(%p) { ADD yield %s } { yield %x }"), 0);
  EXPECT_EQ(WaitingProducts("ADD %next = if(%p) { yield %s } { yield %v }"), 0);
  EXPECT_EQ(WaitingProducts("ADD %next = exp(%s)"), 0);
  EXPECT_EQ(WaitingProducts(R"(%next = if(%p) { ADD emit(%s, name="s") yield %s } { yield %v })"), 0);
}

}  // namespace
}  // namespace eddy::passes
