// The innermost loops of elementwise ops.
#ifndef EDDY_KERNELS_CPU_ROWS_H_
#define EDDY_KERNELS_CPU_ROWS_H_

#include <cstdint>

#include "core/ir/dtype.h"
#include "core/ir/op_table.h"

namespace eddy::kernels::cpu {

// Consecutive elements, or one that repeats.
struct RowInput {
  const void* data;
  bool repeats;
};

// Computes `count` consecutive results, at least one, perhaps over an input. Returns false if the op Rejects an
// element.
using RowFunction = bool (*)(const RowInput* inputs, void* output, int64_t count);

// A loop over the op's element function. Null for the half types, and for a dtype that the op does not allow.
RowFunction ScalarRow(ir::OpKind kind, ir::DType dtype);
RowFunction CastRow(ir::DType from, ir::DType to);

// Null unless the op has vector code for the dtype. `select` has it for all, and `cast`, which here copies, too.
RowFunction VectorRow(ir::OpKind kind, ir::DType dtype);
// Null unless it is between f32 and a half type, and this processor can do that with vectors.
RowFunction VectorCastRow(ir::DType from, ir::DType to);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_ROWS_H_
