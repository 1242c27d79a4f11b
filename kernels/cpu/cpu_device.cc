#include "kernels/cpu/cpu_device.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/ir/error.h"
#include "core/ir/op_check.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/fused.h"
#include "kernels/cpu/half_precision.h"
#include "kernels/cpu/indexing.h"
#include "kernels/cpu/jit/source.h"
#include "kernels/cpu/line_ops.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/pooling.h"
#include "kernels/cpu/reduction.h"
#include "kernels/cpu/thread_pool.h"

namespace eddy::kernels::cpu {
namespace {

using enum ir::OpKind;

constexpr int64_t kCodeCacheBytes = int64_t{32} << 20;

// The kernels that see the half types only as f32, or null.
std::unique_ptr<Kernel> NewWideKernel(const ir::Op& op, ir::DType dtype) {
  switch (op.kind) {
    case kSum:
    case kProd:
    case kMax:
    case kMin:
    case kSumTo:
      return NewReductionKernel(op, dtype);
    case kArgMax:
    case kArgMin:
      return NewArgExtremeKernel(op);
    case kCumulativeSum:
    case kCumulativeProd:
      return NewScanKernel(op);
    case kTopKIndices:
      return NewTopKKernel(op);
    case kMatMul:
    case kMatMulRow:
      return NewMatMulKernel(op);
    case kConv:
    case kConvInputGrad:
    case kConvWeightGrad:
      return NewConvolutionKernel(op);
    case kMaxPool:
    case kMaxPoolScatter:
    case kMaxPoolGather:
    case kAvgPool:
    case kAvgPoolGrad:
      return NewPoolingKernel(op);
    default:
      return nullptr;
  }
}

// The interpreter computes on scalars with the element functions.
intptr_t RowAddress(const ir::Op& op) {
  const bool is_scalar = op.result()->type.is_scalar();
  return reinterpret_cast<intptr_t>(is_scalar ? ScalarRow(op.kind, op.operands[0]->type.dtype) : ElementOpOf(op).row);
}

// What the caller keeps to serve a routine's steps. Equal loops share their code, but each has its own of this.
int64_t BytesOfActions(absl::Span<const Step> steps) {
  constexpr int64_t kStepBytes = 320, kRegisterBytes = 64;
  int64_t bytes = 0;
  for (const Step& step : steps) {
    bytes += kStepBytes + kRegisterBytes * (std::ssize(step.in) + std::ssize(step.out));
    for (const std::vector<Step>& block : step.blocks) bytes += BytesOfActions(block);
  }
  return bytes;
}

class CpuRoutine final : public CompiledRoutine {
 public:
  CpuRoutine(std::shared_ptr<const Compilation> compilation, Reservation actions)
      : compilation_(std::move(compilation)), actions_(std::move(actions)) {}

  absl::StatusOr<RoutineFunction> Find(Stream& stream) const override {
    EDDY_ASSIGN_OR_RETURN(const Code* code, compilation_->Find(stream.tier(), stream.control()));
    return code != nullptr ? code->Get<RoutineFunction>(0) : nullptr;
  }

 private:
  const std::shared_ptr<const Compilation> compilation_;
  const Reservation actions_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, int64_t cache_limit) : memory_(NewHostMemory, cache_limit), pool_(threads) {}

  std::string_view name() const override { return "cpu"; }
  MemoryPool& memory() override { return memory_; }

  std::unique_ptr<Stream> NewStream(Account& account, RunControl& control) override {
    return std::make_unique<CpuStream>(memory_, account, control, pool_, onednn_);
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Resolve(const ir::Op& op) override {
    if (op.kind == kFused) return NewFusedKernel(op, compiler_);
    if (op.kind == kMatMulAdd) return NewMatMulAddKernel(op);
    if (op.info().rule == ir::TypeRule::kElementwise) return NewElementwiseKernel(ElementOpOf(op));
    if (op.kind == kIota) return NewIotaKernel();
    if (op.kind == kGather) return NewGatherKernel(op);
    if (op.info().rule == ir::TypeRule::kScatter) return NewScatterKernel(op);
    const ir::DType dtype = ir::OpDType(op);
    std::unique_ptr<Kernel> kernel = NewWideKernel(op, ir::Widened(dtype));
    if (kernel == nullptr) return absl::UnimplementedError(absl::StrCat("the CPU has no kernel for ", op.info().name));
    return ir::IsHalf(dtype) ? ThroughF32(std::move(kernel)) : std::move(kernel);
  }

  std::unique_ptr<CompiledRoutine> Compile(absl::Span<const Step> steps) override {
    absl::StatusOr<Reservation> actions = Reservation::Make(compiler_.account(), BytesOfActions(steps));
    if (!actions.ok()) return nullptr;
    std::shared_ptr<const Compilation> compilation =
        compiler_.Request(RoutineSource(steps, {RowAddress, ProductsFuseTerms()}));
    return compilation != nullptr ? std::make_unique<CpuRoutine>(std::move(compilation), *std::move(actions)) : nullptr;
  }

 private:
  MemoryPool memory_;
  ThreadPool pool_;
  OneDnn onednn_;
  Compiler compiler_{kCodeCacheBytes};
};

}  // namespace

std::unique_ptr<Device> NewDevice(int threads, int64_t cache_limit) {
  return std::make_unique<CpuDevice>(threads, cache_limit);
}

}  // namespace eddy::kernels::cpu
