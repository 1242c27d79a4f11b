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
using FoldFunction = void (*)(const Fold& fold);

// `combine` is add, multiply, maximum or minimum, and `dtype` one that it allows other than the half types.
FoldFunction FindFold(ir::OpKind combine, ir::DType dtype);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_FOLDS_H_
