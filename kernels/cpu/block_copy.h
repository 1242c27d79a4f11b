// Copies a small strided matrix.
#ifndef EDDY_KERNELS_CPU_BLOCK_COPY_H_
#define EDDY_KERNELS_CPU_BLOCK_COPY_H_

#include <cstdint>

namespace eddy::kernels::cpu {

// Strides count elements.
struct MatrixStrides {
  int64_t row;
  int64_t column;
};

// Copies `rows` by `columns` elements of `width` bytes.
void CopyBlock(int64_t width, int64_t rows, int64_t columns, const void* from, MatrixStrides from_strides, void* to,
               MatrixStrides to_strides);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_BLOCK_COPY_H_
