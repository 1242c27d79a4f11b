// The passes that make a lowered program quicker without changing the bits of any result.
#ifndef EDDY_CORE_PASSES_OPTIMIZE_H_
#define EDDY_CORE_PASSES_OPTIMIZE_H_

#include "absl/status/status.h"
#include "core/ir/program.h"

namespace eddy::passes {

// What may leave a loop besides the ops that cost nothing. Before a split it is only views: what stands outside a loop
// is saved whatever the memory budget, where within it would be a trip's working set.
enum class Hoisting { kViews, kAll };

// Simplifies; folds constants and what does nothing; computes common subexpressions once; and moves invariants out of
// loops. No error is added. The program can still be differentiated.
absl::Status Optimize(ir::Program& program, Hoisting hoisting);
// The same, but nothing leaves a loop.
absl::Status SimplifyAndShare(ir::Program& program);

// Their parts, which leave dead code and stale types behind.
void NumberValues(ir::Program& program, absl::Status& status);
void HoistInvariants(ir::Program& program, Hoisting hoisting, absl::Status& status);

// Only planning can follow these. The first groups elementwise ops, and their reductions and concats, as `fused` ops,
// and adds products into their accumulators. The second finds matmul_row, and the matmul_add that may wait.
enum class HalfTypes { kLeftOut, kFused };
void Fuse(ir::Program& program, HalfTypes half_types = HalfTypes::kLeftOut);
void MarkLoopProducts(ir::Program& program);

}  // namespace eddy::passes

#endif  // EDDY_CORE_PASSES_OPTIMIZE_H_
