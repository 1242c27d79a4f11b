// Work for the GPU that has been decided, and not yet submitted.
#ifndef EDDY_KERNELS_CUDA_BATCH_H_
#define EDDY_KERNELS_CUDA_BATCH_H_

#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/ir/dtype.h"
#include "kernels/cuda/modules.h"

namespace eddy::kernels::cuda {

// What a kernel is launched with: one of the structs of code/arguments.cuh, or the parts of one in order.
class Arguments {
 public:
  template <typename... Parts>
  explicit Arguments(const Parts&... parts) {
    (Add(parts), ...);
  }

  template <typename Part>
  void Add(const Part& part) {
    static_assert(std::is_trivially_copyable_v<Part> && sizeof(Part) % sizeof(uint64_t) == 0);
    const size_t start = words_.size(), bytes = sizeof(Part);
    words_.resize(start + bytes / sizeof(uint64_t));
    std::memcpy(&words_[start], &part, bytes);
  }
  absl::Span<const uint64_t> words() const { return words_; }

 private:
  absl::InlinedVector<uint64_t, 96> words_;
};

// The libraries' handles for one CUDA stream, each made when it is first wanted.
class Handles {
 public:
  Handles(const Gpu& gpu, CUstream stream)
      : gpu_(gpu), stream_(stream), cublas_(gpu.api.cublasLtDestroy), cudnn_(gpu.api.cudnnDestroy) {}

  const Gpu& gpu() const { return gpu_; }
  CUstream stream() const { return stream_; }
  absl::StatusOr<cublasLtHandle_t> cublas();
  absl::StatusOr<cudnnHandle_t> cudnn();

 private:
  const Gpu& gpu_;
  const CUstream stream_;
  Owned<cublasLtHandle_t> cublas_;
  Owned<cudnnHandle_t> cudnn_;
};

// A call of cuBLASLt or cuDNN with all but its addresses fixed. Thread-safe.
class LibraryCall : public std::enable_shared_from_this<LibraryCall> {
 public:
  // The memory that one call touches through one address. A workspace is neither read nor written.
  struct Operand {
    char* address;
    int64_t bytes;
    bool is_read;
    bool is_written;
  };
  static constexpr int kMostOperands = 16;

  virtual ~LibraryCall() = default;

  uint64_t identity() const { return identity_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }

  // The last address is the workspace's, and is null if that is empty. The stream may be capturing.
  virtual absl::Status Run(Handles& handles, absl::Span<char* const> addresses) const = 0;

 protected:
  int64_t workspace_bytes_ = 0;

 private:
  const uint64_t identity_ = NewIdentity();
};

// The 1 or the 0 that both libraries scale results of this dtype by.
const void* ScalingFactor(ir::DType dtype, bool is_one);

// Whoever adds a module or a call keeps it alive until the GPU is done with it.
struct Batch {
  struct Command {
    // One of the two is set.
    const Module* module;
    const LibraryCall* call;
    uint32_t blocks;
    // Its part of `words`, or of `operands`.
    uint32_t first, count;
  };

  void Add(const Module& module, uint32_t blocks, absl::Span<const uint64_t> arguments);
  void Add(const LibraryCall& call, absl::Span<const LibraryCall::Operand> own);
  void Clear();

  // Launches each command in turn. With a table, to which `words` will be copied, kernels find their arguments there.
  absl::Status Issue(Handles& handles, const uint64_t* table = nullptr) const;

  std::vector<Command> commands;
  std::vector<uint64_t> words;
  std::vector<LibraryCall::Operand> operands;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_BATCH_H_
