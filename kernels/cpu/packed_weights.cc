#include "kernels/cpu/packed_weights.h"

#include <algorithm>

#include "core/ir/error.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/product_tile.h"

namespace eddy::kernels::cpu {

absl::StatusOr<const Tensor*> PackedWeights::Find(CpuStream& stream, const void* user, const Tensor& matrix) {
  Entry& entry = entries_[user];
  if (Data(entry.matrix) != Data(matrix) || entry.matrix.shape != matrix.shape ||
      entry.matrix.strides != matrix.strides) {
    entry = {.matrix = matrix};
    return nullptr;
  }
  if (entry.strips.buffer) return &entry.strips;
  const int64_t rows = matrix.shape[0], columns = matrix.shape[1];
  Tensor strips = {.dtype = matrix.dtype, .shape = {CeilDiv(columns, kStripColumns), rows, kStripColumns}};
  // The product can do without.
  if (!stream.Allocate(strips).ok()) return nullptr;
  Tensor from = matrix, to = {.dtype = matrix.dtype, .buffer = strips.buffer, .strides = {kStripColumns, 1}};
  for (int64_t first = 0; first < columns; first += kStripColumns) {
    to.shape = from.shape = {rows, std::min(kStripColumns, columns - first)};
    EDDY_RETURN_IF_ERROR(stream.Copy(from, to));
    from.offset += kStripColumns * matrix.strides[1];
    to.offset += strips.strides[0];
  }
  return &(entry.strips = std::move(strips));
}

}  // namespace eddy::kernels::cpu
