#include "core/training/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/functional/overload.h"
#include "core/ir/error.h"

namespace eddy::training {
namespace {

bool IsFactor(double x) { return std::isfinite(x) && x >= 0; }

absl::Status Require(bool holds, std::string_view what) {
  return holds ? absl::OkStatus() : Error(Reason::kInvalidInput, "the schedule needs ", what);
}

absl::Status CheckCurve(int64_t steps, double factor) {
  EDDY_RETURN_IF_ERROR(Require(steps > 0, "at least one step"));
  return Require(IsFactor(factor), "a factor that is finite and not negative");
}

}  // namespace

absl::Status Schedule::Check() const {
  EDDY_RETURN_IF_ERROR(Require(warmup_steps >= 0, "a number of warm-up steps that is not negative"));
  return std::visit(
      absl::Overload{
          [](std::monostate) { return absl::OkStatus(); },
          [](const Decay& c) { return CheckCurve(c.steps, c.final_factor); },
          [](const Exponential& c) { return CheckCurve(c.steps, c.factor); },
          [](const Piecewise& c) {
            EDDY_RETURN_IF_ERROR(Require(c.boundaries.size() == c.factors.size(), "one factor for each boundary"));
            EDDY_RETURN_IF_ERROR(
                Require(std::ranges::all_of(c.factors, IsFactor), "factors that are finite and not negative"));
            return Require(std::ranges::adjacent_find(c.boundaries, std::greater_equal()) == c.boundaries.end(),
                           "boundaries that rise");
          },
          [](const Function& custom) {
            const ir::Region& body = custom->source().body();
            return Require(body.arguments.size() == 1 && body.arguments[0]->type == ir::Type{ir::DType::kI64} &&
                               body.results.size() == 1 && body.results[0]->type.is_scalar() &&
                               ir::IsFloat(body.results[0]->type.dtype),
                           "a program from one i64[] to one floating-point scalar");
          }},
      curve);
}

absl::StatusOr<double> Schedule::Factor(int64_t steps_done, runtime::Context& context) const {
  if (steps_done < warmup_steps) return static_cast<double>(steps_done + 1) / warmup_steps;
  const int64_t done = steps_done - warmup_steps;
  using Result = absl::StatusOr<double>;
  return std::visit(
      absl::Overload{
          [](std::monostate) -> Result { return 1; },
          [&](const Decay& c) -> Result {
            const double share = static_cast<double>(std::min(done, c.steps)) / c.steps;
            return std::lerp(1.0, c.final_factor, c.is_cosine ? (1 - std::cos(std::numbers::pi * share)) / 2 : share);
          },
          [&](const Exponential& c) -> Result {
            const double periods = static_cast<double>(done) / c.steps;
            return std::pow(c.factor, c.is_staircase ? std::floor(periods) : periods);
          },
          [&](const Piecewise& c) -> Result {
            const auto passed = std::ranges::upper_bound(c.boundaries, done) - c.boundaries.begin();
            return passed == 0 ? 1 : c.factors[passed - 1];
          },
          [&](const Function& custom) -> Result {
            const absl::StatusOr<engine::Values> factor = RunQuietly(*custom, {HostScalar(done)}, context);
            return factor.ok() ? Result(NumberOf(factor->front())) : WithContext(factor.status(), "the schedule");
          }},
      curve);
}

}  // namespace eddy::training
