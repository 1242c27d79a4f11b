#include "core/passes/place.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/passes/lower.h"
#include "core/text/text.h"
#include "gtest/gtest.h"

namespace eddy::passes {
namespace {

// The names of the ops whose first result is left on the device.
std::string OnDevice(std::string_view body, const std::vector<bool>& inputs_on_device = {}) {
  const std::unique_ptr<ir::Program> program =
      text::Parse(absl::StrCat("eddy 1 (%s: f32[], %i: i64[], %x: f32[n], %k: i64[n]) {", body, "}")).value();
  PlaceOps(*program);
  EXPECT_EQ(Lower(*program), absl::OkStatus());
  PlaceValues(*program, inputs_on_device);
  std::vector<std::string_view> names;
  ir::ForEachOp(program->body(), [&](const ir::Op& op) {
    if (!op.results.empty() && op.result()->on_device) names.push_back(op.info().name);
  });
  return absl::StrJoin(names, " ");
}

TEST(Place, WhatComesFromATensorStaysOnTheDeviceButItsSizeDoesNot) {
  EXPECT_EQ(OnDevice("%t = sum(%x) %e = exp(%s) %y = add(%t, %e) %n = size(%x, axis=0) %m = negative(%n) yield %y, %m"),
            "sum add");
}

TEST(Place, WhatTheHostNeedsIsReadOnceAndUsedThere) {
  EXPECT_EQ(OnDevice("%n = max(%k) %v = iota(%n, dtype=f32) %m = add(%n, %i) yield %v, %m"), "");
  EXPECT_EQ(OnDevice(R"(%t = sum(%x) %p = less(%t, %s) check(%p, message="") yield %t)"), "sum");
}

TEST(Place, ACounterStaysOnTheHostAlthoughItsBoundsComeFromATensor) {
  EXPECT_EQ(OnDevice(R"(%low = min(%k) %high = max(%k)
    %r = while(%low) (%c) { %more = less(%c, %high) yield %more } (%c) { %next = add(%c, %i) yield %next } yield %r)"),
            "min");
}

TEST(Place, ACarriedScalarIsWhereTheBodyLeavesIt) {
  EXPECT_EQ(OnDevice(R"(%r = while(%s) (%c) { %more = less(%c, %s) yield %more }
    (%c) { %twice = add(%c, %c) %t = sum(%x) %next = multiply(%twice, %t) yield %next } yield %r)"),
            "while add sum multiply");
}

TEST(Place, AnInexactOpKeepsItsSideWhereverItsOperandTurnsUp) {
  EXPECT_EQ(OnDevice("%y = negative(%s) yield %y", {true}), "negative");
  EXPECT_EQ(OnDevice("%y = exp(%s) yield %y", {true}), "");
}

}  // namespace
}  // namespace eddy::passes
