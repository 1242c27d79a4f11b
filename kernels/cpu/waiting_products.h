// Gathers the small products that a loop adds to a weight's gradient, and adds many trips' worth as one large product.
#ifndef EDDY_KERNELS_CPU_WAITING_PRODUCTS_H_
#define EDDY_KERNELS_CPU_WAITING_PRODUCTS_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "kernels/cpu/product_tile.h"
#include "kernels/tensor.h"

namespace eddy::kernels::cpu {

class CpuStream;

// Belongs to one stream. Each sum gets the bits that it would from one product at a time. The factors that wait for it
// take at most twice its own memory.
class WaitingProducts {
 public:
  // Starts to gather for a row-major sum that nothing else shares, if products like this one gain by it.
  bool Open(CpuStream& stream, const Product& product, const Tensor& sum);
  bool Has(const Tensor& sum) const { return !sum.is_immediate() && entries_.contains(sum.buffer.address()); }

  // These take a sum that it Has. The product has from 1 to kTermsAtOnce terms.
  absl::Status Add(CpuStream& stream, const Product& product, const Tensor& sum);
  absl::Status Settle(CpuStream& stream, const Tensor& sum);

  // Settles all sums, and forgets them.
  absl::Status Close(CpuStream& stream);

 private:
  struct Entry {
    Tensor sum;
    // With a row for each term.
    Tensor left, right;
    int64_t terms = 0;
    int64_t terms_each = 0;
  };

  static absl::Status Settle(CpuStream& stream, Entry& entry);

  absl::flat_hash_map<const void*, Entry> entries_;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_WAITING_PRODUCTS_H_
