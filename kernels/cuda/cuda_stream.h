// One run's work on a GPU.
#ifndef EDDY_KERNELS_CUDA_CUDA_STREAM_H_
#define EDDY_KERNELS_CUDA_CUDA_STREAM_H_

#include <initializer_list>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "kernels/cuda/lane.h"
#include "kernels/cuda/read_cache.h"
#include "kernels/cuda/workshop.h"
#include "kernels/device.h"

namespace eddy::kernels::cuda {

// A rough guess at how long some work takes. It only bounds how far the host runs ahead, and refuses the endless.
struct Cost {
  static Cost OfElements(double count) { return {count / 100}; }
  static Cost OfMultiplications(double count, ir::DType dtype) { return {count / (ir::IsHalf(dtype) ? 1e5 : 1e4)}; }

  double nanoseconds;
};

// Outside loops each command is submitted at once. Within them, whole trips are gathered into batches.
class CudaStream final : public Stream {
 public:
  // The sources of `memory` are lanes.
  CudaStream(Workshop& workshop, MemoryPool& memory, Account& account, RunControl& control);
  ~CudaStream() override;

  Workshop& workshop() const { return workshop_; }
  // For planning a library's call.
  absl::StatusOr<Handles*> handles();

  // Of the element at index 0, or null for an immediate. It is good for any command until the tensor is dropped.
  char* Address(const Tensor& tensor) {
    if (tensor.is_immediate()) return nullptr;
    if (&tensor.buffer.arena() != &arena()) borrowed_.try_emplace(tensor.buffer.address(), tensor.buffer);
    return static_cast<char*>(tensor.buffer.address()) + tensor.offset * ir::ByteWidth(tensor.dtype);
  }
  // For a tensor with a buffer and no negative stride.
  LibraryCall::Operand Input(const Tensor& tensor);
  LibraryCall::Operand Output(const Tensor& tensor, bool is_read = false);

  // For one launch of a kernel that may find `op` at fault.
  absl::StatusOr<code::ErrorSite> ErrorSite(const ir::Op& op);

  // At least so many threads, in whole blocks.
  absl::Status Launch(const Module& module, int64_t threads, Cost cost, const Arguments& arguments);
  // It adds the workspace to the operands.
  absl::Status Call(const LibraryCalls::Call& call, Cost cost, absl::Span<const LibraryCall::Operand> operands);

  absl::Status Copy(const Tensor& source, const Tensor& target) override;
  absl::Status Add(const Tensor& source, const Tensor& target) override;
  absl::Status Write(absl::Span<const char> bytes, const Tensor& target, int64_t start) override;
  absl::Status Read(const Tensor& source, int64_t start, absl::Span<char> bytes) override;
  absl::Status Synchronize() override;
  absl::Status EndLoops() override;

 private:
  absl::Status NoteTrip() override;
  absl::Status Added(Cost cost);
  absl::Status Submit();
  absl::Status Download(const char* from, absl::Span<char> bytes);
  // Once the stream has been synchronised.
  absl::Status Finish();

  Workshop& workshop_;
  Lane& lane_;
  // Null until there has been work.
  Lane::Equipment* equipment_ = nullptr;
  bool is_busy_ = false;
  bool is_in_loop_ = false;
  // Whether a batch has filled up during this trip.
  bool has_overflowed_ = false;
  uint64_t fallible_launches_ = 0;
  // In nanoseconds: of the batch, and of what has been submitted since the last milestone.
  double batched_ = 0, submitted_ = 0;
  // These are kept until the GPU is done. Another lane would not wait for this one before it used its block again.
  absl::flat_hash_map<const void*, Buffer> borrowed_;
  absl::flat_hash_set<LibraryCalls::Call> calls_;
  ReadCache read_cache_;
};

// Makes a Kernel of a class with `Run(CudaStream&, const Launch&)`.
template <typename Implementation, typename... Parameters>
std::unique_ptr<Kernel> MakeKernel(Parameters&&... parameters) {
  struct Made final : Kernel {
    explicit Made(Parameters&&... given) : implementation(std::forward<Parameters>(given)...) {}
    absl::Status Run(Stream& stream, const Launch& launch) const override {
      return implementation.Run(static_cast<CudaStream&>(stream), launch);
    }
    const Implementation implementation;
  };
  return std::make_unique<Made>(std::forward<Parameters>(parameters)...);
}

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_CUDA_STREAM_H_
