// The gradient of a table, as only the rows that were gathered from it.
#ifndef EDDY_CORE_AUTODIFF_SPARSE_ROWS_H_
#define EDDY_CORE_AUTODIFF_SPARSE_ROWS_H_

#include "core/autodiff/gradients.h"
#include "core/autodiff/rows.h"
#include "core/autodiff/tape.h"
#include "core/ir/builder.h"

namespace eddy::autodiff {

// Each gather from the table gets a tap: a rule that appends the indices and the cotangent to two logs, rather than
// pass it on. A third says when to merge them. The logs stand as the gradients of new values, so they go through
// branches, loops and checkpoints as any gradient does. A table that is used in other ways too keeps its dense
// gradient, and gives all its rows.
class SparseRows {
 public:
  // `table` is an input of the lowered program, of rank 1 or more.
  SparseRows(ir::Program& program, ir::Value* table, absl::Status& status);

  ir::Value* table() const { return table_; }
  // The values to differentiate by, beside the table.
  const ir::Values& logs() const { return logs_; }

  // At the end of backward. The indices rise strictly.
  Rows Collect(ir::Builder& b, Gradients& gradients, Tape& tape) const;

  // From either half, whose own gradients must reach the table.
  static void RemoveTaps(ir::Program& half);

 private:
  void AddTaps(ir::Builder b, bool in_loop);
  void AddTap(ir::Builder& b, ir::Op& gather, bool in_loop);

  ir::Value* const table_;
  ir::Values logs_;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_SPARSE_ROWS_H_
