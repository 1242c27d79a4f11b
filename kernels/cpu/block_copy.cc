#include "kernels/cpu/block_copy.h"

#include <xmmintrin.h>

#include <cstring>
#include <utility>

namespace eddy::kernels::cpu {
namespace {

template <int64_t kWidth>
void CopyElements(int64_t rows, int64_t columns, const char* from, MatrixStrides from_strides, char* to,
                  MatrixStrides to_strides) {
  constexpr int64_t kVector = 16;
  if (to_strides.column == 1 && (from_strides.column == 0 || from_strides.column == 1) && columns * kWidth >= kVector) {
    const int64_t last = columns * kWidth - kVector;
    for (int64_t row = 0; row < rows; ++row, from += from_strides.row * kWidth, to += to_strides.row * kWidth) {
      if (from_strides.column == 1) {
        std::memcpy(to, from, columns * kWidth);
        continue;
      }
      char repeated[kVector];
      for (int64_t at = 0; at < kVector; at += kWidth) std::memcpy(repeated + at, from, kWidth);
      for (int64_t at = 0; at < last; at += kVector) std::memcpy(to + at, repeated, kVector);
      std::memcpy(to + last, repeated, kVector);
    }
    return;
  }
  if (columns < 8 && columns < rows) {
    std::swap(rows, columns);
    std::swap(from_strides.row, from_strides.column);
    std::swap(to_strides.row, to_strides.column);
  }
  for (int64_t row = 0; row < rows; ++row, from += from_strides.row * kWidth, to += to_strides.row * kWidth) {
#pragma unroll 4
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to + column * to_strides.column * kWidth, from + column * from_strides.column * kWidth, kWidth);
    }
  }
}

// From consecutive rows to consecutive columns, both counts being multiples of 4.
void TransposeWords(int64_t rows, int64_t columns, const float* from, int64_t from_column, float* to, int64_t to_row) {
  for (int64_t column = 0; column < columns; column += 4) {
    for (int64_t row = 0; row < rows; row += 4) {
      __m128 lines[4];
      for (int i = 0; i < 4; ++i) lines[i] = _mm_loadu_ps(from + (column + i) * from_column + row);
      _MM_TRANSPOSE4_PS(lines[0], lines[1], lines[2], lines[3]);
      for (int i = 0; i < 4; ++i) _mm_storeu_ps(to + (row + i) * to_row + column, lines[i]);
    }
  }
}

void CopyWords(int64_t rows, int64_t columns, const char* from, MatrixStrides from_strides, char* to,
               MatrixStrides to_strides) {
  if (from_strides.row != 1 || to_strides.column != 1) {
    return CopyElements<4>(rows, columns, from, from_strides, to, to_strides);
  }
  const int64_t most_rows = rows / 4 * 4, most_columns = columns / 4 * 4;
  TransposeWords(most_rows, most_columns, reinterpret_cast<const float*>(from), from_strides.column,
                 reinterpret_cast<float*>(to), to_strides.row);
  CopyElements<4>(most_rows, columns - most_columns, from + 4 * most_columns * from_strides.column, from_strides,
                  to + 4 * most_columns, to_strides);
  CopyElements<4>(rows - most_rows, columns, from + 4 * most_rows, from_strides, to + 4 * most_rows * to_strides.row,
                  to_strides);
}

}  // namespace

void CopyBlock(int64_t width, int64_t rows, int64_t columns, const void* from, MatrixStrides from_strides, void* to,
               MatrixStrides to_strides) {
  const auto copy = width == 4   ? CopyWords
                    : width == 8 ? CopyElements<8>
                    : width == 2 ? CopyElements<2>
                                 : CopyElements<1>;
  copy(rows, columns, static_cast<const char*>(from), from_strides, static_cast<char*>(to), to_strides);
}

}  // namespace eddy::kernels::cpu
