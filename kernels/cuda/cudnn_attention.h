// cuDNN's fused attention.
#ifndef EDDY_KERNELS_CUDA_CUDNN_ATTENTION_H_
#define EDDY_KERNELS_CUDA_CUDNN_ATTENTION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/cuda/batch.h"
#include "kernels/tensor.h"

namespace eddy::kernels::cuda {

// The operands of a call, in order. Forward has those up to kSums, and backward those up to kDv or all.
enum AttentionOperand { kQ, kK, kV, kY, kSums, kDy, kDq, kDk, kDv, kQueryCounts, kKeyCounts };

// Thread-safe. Its calls may outlive it.
class CudnnAttention {
 public:
  explicit CudnnAttention(const Gpu& gpu);

  // The tensors are [batch, heads, length, size], where kSums has size 1, and the counts are i32 [batch, 1, 1, 1].
  // Their addresses will be multiples of 16. UNIMPLEMENTED if cuDNN has no deterministic engine for them.
  absl::StatusOr<std::shared_ptr<const LibraryCall>> Plan(absl::Span<const Tensor> operands, float scale,
                                                          bool is_causal) const;

 private:
  struct Planner;
  const std::shared_ptr<Planner> planner_;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_CUDNN_ATTENTION_H_
