// Some rows of a table.
#ifndef EDDY_CORE_AUTODIFF_ROWS_H_
#define EDDY_CORE_AUTODIFF_ROWS_H_

#include "core/ir/builder.h"

namespace eddy::autodiff {

struct Rows {
  ir::Value* indices;
  ir::Value* values;
};

// Each index once, in rising order, with the sum of its rows in their order. No index may be negative.
Rows MergeRows(ir::Builder& b, Rows rows, const ir::Values& row_sizes);

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_ROWS_H_
