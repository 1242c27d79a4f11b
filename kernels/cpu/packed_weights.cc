#include "kernels/cpu/packed_weights.h"

#include <algorithm>

#include "core/ir/error.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/product_tile.h"

namespace eddy::kernels::cpu {

namespace {

constexpr size_t kMostUsers = 64;

bool AreSame(const Tensor& a, const Tensor& b) {
  return Data(a) == Data(b) && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

absl::StatusOr<const Tensor*> PackedWeights::Find(CpuStream& stream, const void* user, const Tensor& matrix) {
  if (IsBroadcast(matrix) || (entries_.size() == kMostUsers && !entries_.contains(user))) return nullptr;
  Entry& entry = entries_[user];
  if (!AreSame(entry.matrix, matrix)) {
    stream.Discard(entry.strips);
    entry.matrix = matrix;
    return nullptr;
  }
  if (entry.strips.buffer) return &entry.strips;
  for (const auto& [_, other] : entries_) {
    if (other.strips.buffer && AreSame(other.matrix, matrix)) return &(entry.strips = other.strips);
  }
  const int64_t rows = matrix.shape[0], columns = matrix.shape[1];
  Tensor strips = {.dtype = matrix.dtype, .shape = {CeilDiv(columns, kStripColumns), rows, kStripColumns}};
  if (!stream.AllocateIfPlenty(strips)) return nullptr;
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
