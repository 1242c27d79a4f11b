// Multiplies the rows that a loop is about to take from a tensor by its weights, many trips' worth at once.
#ifndef EDDY_KERNELS_CPU_PRODUCTS_AHEAD_H_
#define EDDY_KERNELS_CPU_PRODUCTS_AHEAD_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "kernels/cpu/product_tile.h"
#include "kernels/tensor.h"

namespace eddy::kernels::cpu {

class CpuStream;

// Belongs to one stream. Blocks double for as long as the rows are taken in order, so a loop that ends early or jumps
// wastes less than it has used. None takes more memory than twice the weights.
class ProductsAhead {
 public:
  // A position that is in range.
  struct Row {
    const Tensor& whole;
    int axis;
    int64_t index;
  };

  // Gives the product, whose `a` is that row, the bits that it would get alone; or returns false. Until Clear, `user`
  // must come with the same whole and the same weights.
  absl::StatusOr<bool> Multiply(CpuStream& stream, const void* user, const Row& row, const Product& product);

  void Clear() { blocks_.clear(); }

 private:
  struct Block {
    int64_t first = 0;
    int64_t count = 0;
    // How many rows have been taken in order, the last, and how far that was from the one before.
    int64_t streak = 0;
    int64_t last = -2;
    int64_t step = 0;
    Tensor products;
  };

  absl::flat_hash_map<const void*, Block> blocks_;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_PRODUCTS_AHEAD_H_
