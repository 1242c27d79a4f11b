#include "kernels/cuda/cuda_device.h"

#include "absl/strings/str_cat.h"
#include "core/ir/error.h"
#include "kernels/cuda/attention.h"
#include "kernels/cuda/convolution.h"
#include "kernels/cuda/cuda_stream.h"
#include "kernels/cuda/indexing.h"
#include "kernels/cuda/line_ops.h"
#include "kernels/cuda/map.h"
#include "kernels/cuda/matmul.h"
#include "kernels/cuda/nccl_collective.h"
#include "kernels/cuda/pooling.h"
#include "kernels/cuda/reduction.h"

namespace eddy::kernels::cuda {
namespace {

using enum ir::OpKind;
using Factory = std::unique_ptr<Kernel> (*)(const ir::Op&, Modules&);

Factory FactoryFor(const ir::Op& op) {
  if (op.kind == kFused && ir::EndingOf(op) != nullptr && ir::EndingOf(op)->kind != kConcat)
    return NewFusedReductionKernel;
  if (op.kind == kCumulativeSum || op.kind == kCumulativeProd) return NewScanKernel;
  using Rule = ir::TypeRule;
  switch (op.info().rule) {
    case Rule::kElementwise:
    case Rule::kIota:
      return NewMapKernel;
    case Rule::kReduce:
    case Rule::kSumTo:
      return NewReductionKernel;
    case Rule::kTopK:
      return NewTopKKernel;
    case Rule::kMatMul:
      return NewMatMulKernel;
    case Rule::kGather:
      return NewGatherKernel;
    case Rule::kScatter:
      return NewScatterKernel;
    case Rule::kConv:
    case Rule::kConvInputGrad:
    case Rule::kConvWeightGrad:
      return NewConvolutionKernel;
    case Rule::kPool:
    case Rule::kPoolScatter:
    case Rule::kPoolGather:
    case Rule::kPoolGrad:
      return NewPoolingKernel;
    default:
      return nullptr;
  }
}

class CudaDevice final : public Device {
 public:
  CudaDevice(std::unique_ptr<Gpu> gpu, const Options& options, Device& host)
      : name_(absl::StrCat("cuda:", gpu->ordinal())),
        host_(host),
        workshop_(std::move(gpu), options.cache_folder, options.threads, options.allows_tf32),
        attention_(*workshop_.gpu),
        memory_([this] { return std::make_unique<Lane>(*workshop_.gpu, workshop_.modules, *workshop_.copy_bytes); },
                options.cache_limit) {}

  std::string_view name() const override { return name_; }
  MemoryPool& memory() override { return memory_; }
  bool is_discrete() const override { return true; }

  std::unique_ptr<Stream> NewStream(Account& account, RunControl& control) override {
    return std::make_unique<CudaStream>(workshop_, memory_, account, control);
  }

  bool Claims(const ir::Op& op) const override { return IsFusedAttention(op, *workshop_.gpu); }

  absl::StatusOr<std::unique_ptr<Kernel>> Resolve(const ir::Op& op) override {
    if (op.info().rule == ir::TypeRule::kAttention) return NewAttentionKernel(op, workshop_.modules, attention_);
    if (const Factory factory = FactoryFor(op)) return factory(op, workshop_.modules);
    return absl::UnimplementedError(absl::StrCat("the GPU has no kernel for ", op.info().name));
  }

  std::unique_ptr<CompiledRoutine> Compile(absl::Span<const Step> steps) override { return host_.Compile(steps); }

  // What is wrong with the libraries should show now, and not in some user's call.
  absl::Status TryOut() {
    Account account(int64_t{1} << 20);
    RunControl control;
    CudaStream stream(workshop_, memory_, account, control);
    const std::string sent = "there and back";
    std::string received(sent.size(), '\0');
    Tensor tensor = {.dtype = ir::DType::kU8, .shape = {std::ssize(sent)}};
    EDDY_RETURN_IF_ERROR(stream.Allocate(tensor));
    EDDY_RETURN_IF_ERROR(stream.Write(sent, tensor, 0));
    EDDY_RETURN_IF_ERROR(stream.Read(tensor, 0, absl::MakeSpan(received)));
    if (received != sent) return absl::InternalError("a kernel that copies gave the wrong bytes");
    EDDY_ASSIGN_OR_RETURN(Handles * handles, stream.handles());
    EDDY_RETURN_IF_ERROR(handles->cublas().status());
    return handles->cudnn().status();
  }

 private:
  const std::string name_;
  Device& host_;
  Workshop workshop_;
  const CudnnAttention attention_;
  MemoryPool memory_;
};

}  // namespace

absl::StatusOr<OpenDevice> NewDevice(const Options& options, Device& host) {
  EDDY_ASSIGN_OR_RETURN(const Libraries libraries, Libraries::Load(options.library_folders));
  EDDY_ASSIGN_OR_RETURN(std::unique_ptr<Gpu> gpu, Gpu::Open(libraries, options.ordinal, options.wraps_ordinal));
  Gpu& opened = *gpu;
  auto device = std::make_unique<CudaDevice>(std::move(gpu), options, host);
  EDDY_RETURN_IF_ERROR(device->TryOut());
  opened.set_fatal_handler(options.on_fatal);
  return OpenDevice{std::move(device), absl::StrCat(opened.name(), ", sm_", opened.architecture()), opened.free_bytes(),
                    [&opened, folders = options.library_folders] { return NewNcclCollective(opened, folders); }};
}

}  // namespace eddy::kernels::cuda
