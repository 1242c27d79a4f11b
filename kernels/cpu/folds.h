// The innermost loops of sum, prod, max and min.
#ifndef EDDY_KERNELS_CPU_FOLDS_H_
#define EDDY_KERNELS_CPU_FOLDS_H_

#include <cstdint>

#include "core/ir/dtype.h"
#include "core/ir/op_table.h"

namespace eddy::kernels::cpu {

// output[i] combines input[i * stride + j * step] for every j below `length`, for each i below `count`. Neither is 0.
struct Fold {
  const void* input;
  int64_t length;
  int64_t step;
  int64_t count;
  int64_t stride;
  void* output;
};

struct Folds {
  void (*any)(const Fold& fold);
  // Reduces a small tensor as RowsToReduce describes. `positions` may be null if the elements lie in that order.
  void (*small)(const void* input, const int64_t* positions, int64_t rows, int64_t columns, void* output);
};

// `combine` is add, multiply, maximum or minimum, and `dtype` one that it allows other than the half types.
Folds FindFolds(ir::OpKind combine, ir::DType dtype);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_FOLDS_H_
