// The text form, and through it the verifier.
#include "core/text/text.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace eddy::text {
namespace {

using ::testing::HasSubstr;

// The printed program, or the error.
std::string Reprint(std::string_view source, bool locations = false) {
  const auto program = Parse(source);
  return program.ok() ? Print(**program, {.locations = locations}) : std::string(program.status().message());
}

// The type of %r, or the error, for ops over a fixed set of inputs.
std::string TypeOfResult(std::string_view ops) {
  const auto program = Parse(absl::StrCat(R"(eddy 1 (%s: f32[], %v: f32[3], %m: f32[2, 3], %n: f32[n], %nm: f32[n, m],
      %one: f32[1], %d: f64[3], %i: i64[], %is: i64[k], %p: bool[], %ps: bool[3], %image: f32[b, 4, 9, h],
      %w: f32[6, 2, 3, 3], %a: array<f32[3]>, %aa: array<array<f32[?]>>) {
      %c0 = constant(value=i64[] 0) %c2 = constant(value=i64[] 2) %c4 = constant(value=i64[] 4)
      %open = constant(value=i64[] -1) %huge = constant(value=i64[] 4000000000)
      )",
                                          ops, " yield %r }"));
  if (!program.ok()) return std::string(program.status().message());
  std::string sizes;
  const ir::Type& type = (*program)->body().results[0]->type;
  for (ir::Dim dim : type.shape) {
    const std::string_view name = (*program)->SymbolName(dim);
    absl::StrAppend(&sizes, sizes.empty() ? "" : ",",
                    ir::IsStatic(dim) ? absl::StrCat(dim)
                    : name.empty()    ? "?"
                                      : std::string(name));
  }
  return absl::StrCat(std::string(type.depth, '*'), ir::Name(type.dtype), "[", sizes, "]");
}

TEST(Text, PrintsWhatItParsed) {
  const std::string source = R"(eddy 1
(%x: f64[n, 2], %"odd name\n": array<i32[?]>) {
  %0 = constant(value=f32[4] [0.1, -0, inf, nan]) at "a \"b\".py":1
  %1 = constant(value=bool[] true) at "f.py":2
  %2 = while(%x) : f64[n, 2] at "f.py":3 (%3: f64[n, 2]) {
    yield %1
  } (%4: f64[n, 2]) {
    emit(%4, name="caf\303\251") at "f.py":4
    yield %4
  }
  %5 = sum(%2, axes=[1], keepdims=true) : f64[n, 1] at "f.py":5
  yield %5 as total, %0
}
)";
  EXPECT_EQ(Reprint(source, true), source);
}

TEST(Text, KeepsEveryBitOfAConstant) {
  for (const char* literal : {"f64[] 0.30000000000000004", "f64[] 5e-324", "f32[] 3.4028235e+38", "f16[] 65504",
                              "bf16[] 1.0078125", "i64[] -9223372036854775808", "u8[2] [0, 255]", "f32[0, 3] []"}) {
    EXPECT_THAT(Reprint(absl::StrCat("eddy 1 { %c = constant(value=", literal, ") yield %c }")), HasSubstr(literal));
  }
}

TEST(Text, ReadsCommentsWindowsLineEndsAndAByteOrderMark) {
  EXPECT_EQ(Reprint("\xEF\xBB\xBF"
                    "eddy 1 # version\r\n(%x: f32[]) {\r\n  yield %x # as it is\r\n}\r\n"),
            "eddy 1\n(%x: f32[]) {\n  yield %x\n}\n");
}

TEST(Text, NumbersValuesAroundInputsWithNumericNames) {
  const std::string printed = Reprint("eddy 1 (%0: f32[]) { %y = exp(%0) yield %y }");
  EXPECT_THAT(printed, HasSubstr(R"(%1 = exp(%"0"))"));
  EXPECT_EQ(Reprint(printed), printed);
}

TEST(Text, NamesTheLineAndTheCauseOfAMistake) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "line 1: expected 'eddy' and the IR version, but found the end of the text"},
      {"eddy 2 { yield }", "IR version 2, but this server reads versions 1 to 1; upgrade"},
      {"eddy 1 {\n%y = exp(%x)\nyield }", "line 2: the value %x is not defined"},
      {"eddy 1 (%x: f32[]) {\n%x = exp(%x)\nyield }", "line 2: the value %x is defined twice"},
      {"eddy 1 (%x: f32[]) { %y = expo(%x) yield }", "there is no op 'expo'"},
      {"eddy 1 (%x: f32[]) { %y = exp(%x, axis=0) yield }", "exp: has no attribute 'axis'"},
      {"eddy 1 (%x: float[]) { yield }", "expected a dtype"},
      {"eddy 1 (%x: f32[-1]) { yield }", "write ? for one that is unknown"},
      {"eddy 1 (%x: f32[]) { yield %x as y, %x as y }", "two outputs are named 'y'"},
      {"eddy 1 (%x) { yield }", "the input 'x' has no type"},
      {"eddy 1 (%x: f32[4000000000, 4000000000]) { yield }", "overflows"},
      {"eddy 1 { %c = constant(value=u8[] 256) yield }", "256 is not a u8"},
      {"eddy 1 { %c = constant(value=f32[3] [1, 2]) yield }", "needs 3 elements, but has 2"},
      {"eddy 1 (%p: bool[]) { check(%p, message=\"\\377\") yield }", "not UTF-8"},
      {"eddy 1 (%p: bool[]) { if(%p) { %y = bitwise_invert(%p) yield } { yield } yield %y }", "%y is not defined"},
      {"eddy 1 { yield } }", "expected the end of the text"},
  };
  for (const auto& [source, message] : cases) EXPECT_THAT(Reprint(source), HasSubstr(message)) << source;
}

TEST(Text, RefusesDeepNestingWithoutOverflowingTheStack) {
  std::string source = "eddy 1 (%p: bool[]) {";
  for (int i = 0; i < 100'000; ++i) source += " if(%p) {";
  EXPECT_THAT(Reprint(source), HasSubstr("nest more deeply than the limit"));
}

TEST(Verifier, InfersTypes) {
  const std::pair<const char*, const char*> cases[] = {
      {"%r = add(%n, %one)", "f32[n]"},
      {"%r = add(%n, %v)", "f32[3]"},
      {"%r = add(%nm, %n)", "f32[n,?]"},
      {"%r = less(%m, %s)", "bool[2,3]"},
      {"%r = matmul(%m, %v)", "f32[2]"},
      {"%r = argmax(%nm, axis=-1)", "i64[n]"},
      {"%k = size(%nm, axis=1) %r = iota(%k, dtype=f16)", "f16[m]"},
      {"%k = size(%nm, axis=1) %r = reshape(%nm, %k, %open)", "f32[m,n]"},
      {"%r = reshape(%m, %open, %c2)", "f32[3,2]"},
      {"%r = gather(%m, %is, axis=1)", "f32[2,k]"},
      {"%r = concat(%v, %one, axis=0)", "f32[4]"},
      {"%r = conv(%image, %w, groups=2, strides=[2, 1], pad_low=[0, 1], pad_high=[0, 1])", "f32[b,6,4,h]"},
      {"%r = array_read(%aa, %i)", "*f32[?]"},
      {"%r = array_stack(%a)", "f32[?,3]"},
      {"%r = if(%p) { yield %m } { %t = concat(%m, %m, axis=1) yield %t }", "f32[2,?]"},
      {"%r = while(%n) (%x) { yield %p } (%x) { %y = exp(%x) yield %y }", "f32[n]"},
      {"%r = while(%v) (%x) { yield %p } (%x) { %y = concat(%x, %x, axis=0) yield %y }", "f32[?]"},
      // The change reaches the first value only on the third trip.
      {"%r, %r2, %r3 = while(%v, %v, %v) (%x, %y, %z) { yield %p } (%x, %y, %z) { yield %y, %z, %one }", "f32[?]"},
  };
  for (const auto& [ops, type] : cases) EXPECT_EQ(TypeOfResult(ops), type) << ops;
}

TEST(Verifier, RejectsEachBrokenConstraint) {
  const std::pair<const char*, const char*> cases[] = {
      {"%r = add(%v) at \"model.py\":7", "add at model.py:7: takes 2 operands, but has 1"},
      {"%r = add(%v, %d)", "x2 must be a tensor of f32, but is f64[3]"},
      {"%r = add(%a, %v)", "x1 must be a tensor of f32, but is array<f32[3]>"},
      {"%r = exp(%i)", "needs floating-point elements, but has i64"},
      {"%t = transpose(%m, permutation=[1, 0]) %r = add(%t, %v)", "shapes [3, 2] and [3] do not broadcast"},
      {"%r = exp(%v) : f32[4]", "result 0 is declared as f32[4], but is f32[3]"},
      {"%r, %q = exp(%v)", "has 1 results, but names 2"},
      {"%r = exp(%v) { yield }", "needs 0 regions, but has 1"},
      {"%r = argmax(%v)", "needs the attribute axis"},
      {"%r = sum(%v, axes=[1])", "axis 1 is out of range for rank 1"},
      {"%r = sum(%m, axes=[0, -2])", "axis 0 is given twice"},
      {"%r = transpose(%m, permutation=[0])", "permutation needs 2 entries"},
      {"%r = matmul(%m, %m)", "cannot multiply shapes [2, 3] and [2, 3]"},
      {"%r = matmul(%s, %v)", "rank 1 or more"},
      {"%r = reshape(%m, %c4)", "cannot reshape [2, 3] to [4]"},
      {"%r = reshape(%m, %open, %open)", "at most one size may be -1"},
      {"%r = broadcast(%v, %c4)", "shape [3] does not broadcast to [4]"},
      {"%r = broadcast(%s, %open)", "the size -1 is negative"},
      {"%r = broadcast(%s, %huge, %huge)", "overflows"},
      {"%r = broadcast(%m, %c2)", "cannot broadcast rank 2 to rank 1"},
      {"%r = slice(%v, %c0, axes=[0])", "takes as many starts as sizes"},
      {"%r = slice(%v, %c0, %c2, axes=[0], steps=[0])", "a step cannot be 0"},
      {"%r = slice(%v, %s, %c2, axes=[0])", "starts must be i64[]"},
      {"%r = concat(axis=0)", "at least one operand"},
      {"%r = concat(%m, %v, axis=0)", "must have one rank"},
      {"%r = gather(%v, %is, %is, axis=0)", "too many for rank 1"},
      {"%r = scatter(%m, %one, %i, axis=0)", "the update must have shape [3], but has [1]"},
      {"%r, %q = top_k(%v, %c4, axis=0)", "cannot take 4 of 3"},
      {"%r = conv(%image, %w)", "do not suit groups = 1"},
      {"%r = conv(%m, %m)", "rank 3 or 4"},
      {"%r = max_pool(%image, window=[2, 0])", "window must be from 1"},
      {"%r = array_append(%a, %one)", "an element must have shape [3], but has [1]"},
      {"%r = array_append(%a, %d)", "element must be f32[3]"},
      {"%r = array_stack(%aa)", "cannot stack an array of arrays"},
      {"%r = vjp(%v, %i) (%x, %k) { yield %x }", "operand 1 is i64[], which has no gradient"},
      {"%r = vjp(%v) { yield %v }", "a region is given 1 values, but takes 0"},
      {"%r = pullback(%v, %v)", "different results of one vjp"},
      {"%y = vjp(%v) (%x) { yield %x } %r = pullback(%y, %y, %v, %v)", "different results of one vjp"},
      {"%y = vjp(%v) (%x) { yield %x } %r = pullback(%y, %one)", "cotangent 0 must be f32[3], but is f32[1]"},
      {"%y = vjp(%v) (%x) { yield %i } %r = pullback(%y, %i)", "operand 0 is i64[], which has no gradient"},
      {"%r = pullback()", "needs at least one output"},
      {"%r = if(%ps) { yield %s } { yield %s }", "predicate must be a scalar"},
      {"%r = if(%p) { yield %s } { yield %s, %s }", "one branch yields 1 values, and another 2"},
      {"%r = if(%p) { yield %v } { yield %d }", "f32[3] in one branch, and f64[3] in another"},
      {"%r = while(%v) (%x) { yield %s } (%x) { yield %x }", "must yield one bool[], but yields f32[]"},
      {"%r = while(%v) (%x) { yield %p } (%x) { yield %x, %x }", "the body yields 2"},
      {"%r = while(%v) (%x) { yield %p } (%x) { yield %m }", "starts as f32[3], but the body yields f32[2, 3]"},
  };
  for (const auto& [ops, message] : cases) EXPECT_THAT(TypeOfResult(ops), HasSubstr(message)) << ops;
}

TEST(Verifier, TakesLinearTimeOnNestedLoopsThatAllWiden) {
  std::string source = "eddy 1 (%p: bool[], %v: f32[3]) {";
  constexpr int kDepth = 60;
  for (int i = 0; i < kDepth; ++i)
    absl::StrAppend(&source, " %r", i, " = while(%v) (%x", i, ") { yield %p } (%x", i, ") {");
  for (int i = kDepth - 1; i >= 0; --i) absl::StrAppend(&source, " %y = concat(%x", i, ", %v, axis=0) yield %y }");
  EXPECT_EQ(Parse(source + " yield }").status(), absl::OkStatus());
}

}  // namespace
}  // namespace eddy::text
