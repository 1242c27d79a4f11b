// A matrix product on one thread.
#ifndef EDDY_KERNELS_CPU_PRODUCT_TILE_H_
#define EDDY_KERNELS_CPU_PRODUCT_TILE_H_

#include <cstdint>

#include "core/ir/dtype.h"
#include "kernels/cpu/block_copy.h"

namespace eddy::kernels::cpu {

// c[m, n] = a[m, k] b[k, n]. No size is 0, and the rows of c are consecutive elements.
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  const char* a;
  MatrixStrides a_strides;
  const char* b;
  MatrixStrides b_strides;
  char* c;
  int64_t c_row_stride;
  // Whether to add to c.
  bool accumulate = false;
};
using ProductFunction = void (*)(const Product& product);

// A sum of no more terms than this is complete before it is added to c.
inline constexpr int64_t kTermsAtOnce = 128;

// For a numeric dtype other than the half types.
ProductFunction FindProduct(ir::DType dtype);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_PRODUCT_TILE_H_
