// The right operands of products in loops, laid out once for all the trips.
#ifndef EDDY_KERNELS_CPU_PACKED_WEIGHTS_H_
#define EDDY_KERNELS_CPU_PACKED_WEIGHTS_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/device.h"

namespace eddy::kernels::cpu {

class CpuStream;

// Belongs to one stream.
class PackedWeights {
 public:
  // The matrix in strips, as Product describes them; null the first time that `user` asks with it.
  absl::StatusOr<const Tensor*> Find(CpuStream& stream, const void* user, const Tensor& matrix);

  void Clear() { entries_.clear(); }

 private:
  struct Entry {
    // While this is held, no one can write to its elements.
    Tensor matrix;
    Tensor strips;
  };

  absl::flat_hash_map<const void*, Entry> entries_;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_PACKED_WEIGHTS_H_
