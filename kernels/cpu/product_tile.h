// A matrix product on one thread.
#ifndef EDDY_KERNELS_CPU_PRODUCT_TILE_H_
#define EDDY_KERNELS_CPU_PRODUCT_TILE_H_

#include <algorithm>
#include <cstdint>

#include "core/ir/dtype.h"
#include "kernels/cpu/block_copy.h"

namespace eddy::kernels::cpu {

inline constexpr int64_t kStripColumns = 64;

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
  // Whether this is part of a product that IsThin.
  bool thin = false;
  // Unless this is 0, b is packed: it lies in strips of kStripColumns columns, each row-major, this many elements
  // apart.
  int64_t b_strip_stride = 0;
  // Unless this is 0, floats are added to c as by one product after another, each of this many terms: no more than
  // kTermsAtOnce.
  int64_t terms_each = 0;
};

// Such a product is summed along k with vectors where its operands allow. Any other sums in one order, however b lies.
inline bool IsThin(const Product& product) {
  return product.n == 1 || (product.b_strides.column != 1 && std::min(product.m, product.n) <= 4);
}

// Where an element of b lies.
inline int64_t OffsetInB(const Product& product, int64_t row, int64_t column) {
  if (product.b_strip_stride == 0) return row * product.b_strides.row + column * product.b_strides.column;
  return column / kStripColumns * product.b_strip_stride + row * kStripColumns + column % kStripColumns;
}

using ProductFunction = void (*)(const Product& product);

// A sum of no more terms than this is complete before it is added to c.
inline constexpr int64_t kTermsAtOnce = 128;

// For a numeric dtype other than the half types.
ProductFunction FindProduct(ir::DType dtype);
// Whether each term is added to its sum without being rounded first.
bool ProductsFuseTerms();

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_PRODUCT_TILE_H_
