// Large f32 products and convolutions through oneDNN.
#ifndef EDDY_KERNELS_CPU_ONEDNN_H_
#define EDDY_KERNELS_CPU_ONEDNN_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/product_tile.h"

namespace eddy::kernels::cpu {

// A thread's share of a call cannot be interrupted, so callers keep it to this many multiply-adds.
inline constexpr double kOneDnnTermsPerThread = 1 << 28;

// Keeps primitives by shape. Thread-safe.
class OneDnn {
 public:
  OneDnn();
  ~OneDnn();

  // These return false, having written nothing, if oneDNN has no quick code for the shapes.
  absl::StatusOr<bool> Multiply(CpuStream& stream, const Product& product);
  absl::StatusOr<bool> Convolve(CpuStream& stream, const Convolution& conv);

 private:
  class Plans;
  const std::unique_ptr<Plans> plans_;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_ONEDNN_H_
