// Which of forward's values backward makes again rather than have them saved, and when.
#ifndef EDDY_CORE_AUTODIFF_REMAKING_H_
#define EDDY_CORE_AUTODIFF_REMAKING_H_

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/autodiff/variance.h"
#include "core/ir/paced_containers.h"
#include "core/ir/program.h"

namespace eddy::autodiff {

// About what saving a value of this type takes, guessing the sizes that are not static.
double UsualBytes(const ir::Type& type);

// A carried i64[] that is start + trip * step.
struct Counter {
  ir::Value* start;
  int64_t step;
};
std::optional<Counter> AsCounter(const ir::Value* value);

// Whether the value only shows elements that are better kept as they were: it is a view, or a part of a whole that is
// an input or the same on all trips.
bool IsView(const ir::Value* value, const Variance& variance);

// For a value that backward has anyway, what making it again costs, which is 0 if it is saved.
using KnownCost = absl::FunctionRef<std::optional<double>(const ir::Value*)>;

// The cost of making the value again, if that is better than saving it: for a view, and for cheap arithmetic whose
// passes over memory, back to what is saved, cost less than its bytes.
std::optional<double> CostIfBetterRemade(const ir::Value* value, const Variance& variance, KnownCost known);

// Puts each of the `movable` ops, which may be in any order and have no regions, right before its first use in its own
// region, so that what is made again lives briefly. Those without a use are dropped.
void MoveToFirstUse(ir::Region& region, ir::Sharded<absl::flat_hash_set<const ir::Op*>>& movable);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_REMAKING_H_
