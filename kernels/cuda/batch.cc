#include "kernels/cuda/batch.h"

#include "core/ir/error.h"
#include "kernels/cuda/code/arguments.cuh"

namespace eddy::kernels::cuda {

absl::StatusOr<cublasLtHandle_t> Handles::cublas() {
  if (cublas_ == nullptr) EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cublasLtCreate, cublas_.out()));
  return cublas_;
}

absl::StatusOr<cudnnHandle_t> Handles::cudnn() {
  if (cudnn_ != nullptr) return cudnn_;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cudnnCreate, cudnn_.out()));
  const absl::Status status = EDDY_CUDA(gpu_, cudnnSetStream, cudnn_, stream_);
  if (status.ok()) return cudnn_;
  cudnn_.Reset();
  return status;
}

const void* ScalingFactor(ir::DType dtype, bool is_one) {
  static constexpr float kSingles[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  if (dtype == ir::DType::kF64) return &kDoubles[is_one];
  return &kSingles[is_one];
}

void Batch::Add(const Module& module, uint32_t blocks, absl::Span<const uint64_t> arguments) {
  commands.push_back(
      {&module, nullptr, blocks, static_cast<uint32_t>(words.size()), static_cast<uint32_t>(arguments.size())});
  words.insert(words.end(), arguments.begin(), arguments.end());
}

void Batch::Add(const LibraryCall& call, absl::Span<const LibraryCall::Operand> own) {
  commands.push_back({nullptr, &call, 0, static_cast<uint32_t>(operands.size()), static_cast<uint32_t>(own.size())});
  operands.insert(operands.end(), own.begin(), own.end());
}

void Batch::Clear() {
  commands.clear();
  words.clear();
  operands.clear();
}

absl::Status Batch::Issue(Handles& handles, const uint64_t* table) const {
  for (const Command& command : commands) {
    if (command.call != nullptr) {
      absl::InlinedVector<char*, LibraryCall::kMostOperands> addresses;
      for (uint32_t i = 0; i < command.count; ++i) addresses.push_back(operands[command.first + i].address);
      EDDY_RETURN_IF_ERROR(command.call->Run(handles, addresses));
      continue;
    }
    const bool by_table = table != nullptr;
    EDDY_ASSIGN_OR_RETURN(const CUfunction function,
                          command.module->Load(by_table ? Passing::kByTable : Passing::kByValue));
    const uint64_t* entry = by_table ? table + command.first : nullptr;
    const void* buffer = by_table ? static_cast<const void*>(&entry) : words.data() + command.first;
    size_t bytes = by_table ? sizeof(entry) : command.count * sizeof(uint64_t);
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<void*>(buffer), CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                     CU_LAUNCH_PARAM_END};
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(handles.gpu(), cuLaunchKernel, function, command.blocks, 1, 1, code::kBlock, 1, 1, 0,
                                   handles.stream(), nullptr, extra));
  }
  return absl::OkStatus();
}

}  // namespace eddy::kernels::cuda
