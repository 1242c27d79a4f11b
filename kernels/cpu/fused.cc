#include "kernels/cpu/fused.h"

#include <atomic>
#include <vector>

#include "absl/base/call_once.h"
#include "kernels/cpu/pipeline.h"
#include "kernels/cpu/reduction.h"
#include "kernels/cpu/tiled_map.h"
#include "kernels/small_tensor.h"

namespace eddy::kernels::cpu {
namespace {

// About as much work as compiling is, in the units of CpuStream, with so much for each launch.
constexpr int64_t kCostBeforeCompiling = int64_t{1} << 23;
constexpr int64_t kLaunchCost = 1024;
constexpr size_t kFewTensors = 12;

// The operands whose layout a value takes: the first of them that is not broadcast. A result of another op never is.
std::vector<size_t> LayoutSources(const ir::Region& region, const ir::Value* value) {
  std::vector<size_t> sources;
  for (const ir::Op* op = value->op; op != nullptr;) {
    const ir::Op* next = nullptr;
    for (const ir::Value* operand : op->operands) {
      if ((next = operand->op) != nullptr) break;
      if (!operand->type.is_scalar())
        sources.push_back(std::ranges::find(region.arguments, operand) - region.arguments.begin());
    }
    op = next;
  }
  return sources;
}

class FusedKernel final : public Kernel {
 public:
  // The region has only elementwise ops.
  FusedKernel(const ir::Region& region, Compiler& compiler) : pipeline_(region), compiler_(compiler) {
    for (const ir::Value* result : region.results) layout_sources_.push_back(LayoutSources(region, result));
  }

  // Runs, and reduces the last axes of one result as its rows are made. That result gets no buffer unless it `is_kept`.
  // Returns false, and does nothing, unless the layouts suit that.
  absl::StatusOr<bool> RunAndReduce(CpuStream& stream, const Launch& launch, size_t which, bool is_kept,
                                    const Folds& folds, Tensor& reduced) const {
    const ir::Shape& shape = launch.results[0].shape;
    const size_t operands = launch.operands.size();
    if (IsSmall(shape) || operands > kFewTensors) return false;
    LoopNestOf<kFewTensors> nest;
    for (size_t axis = shape.size(); axis-- > 0;) {
      LoopOf<kFewTensors> loop = {shape[axis], {}};
      for (size_t i = 0; i < operands; ++i)
        loop.strides[i] = launch.operands[i]->rank() == 0 ? 0 : launch.operands[i]->strides[axis];
      nest.Coalesce(loop);
    }
    const LoopOf<kFewTensors> row = nest.Take(0);
    if ((nest.depth() > 0 && row.size < kMostSmallElements) ||
        std::ranges::any_of(row.strides, [](int64_t stride) { return stride != 0 && stride != 1; }))
      return false;
    for (size_t r = 0; r < launch.results.size(); ++r) {
      SetStrides(launch, r, nest.depth() == 0);
      if (!launch.results[r].HasRowMajorStrides()) return false;
    }
    for (size_t r = 0; r < launch.results.size(); ++r) {
      if (r != which || is_kept) EDDY_RETURN_IF_ERROR(GiveBuffer(stream, launch, r));
    }
    const int64_t size = launch.results[0].size();
    EDDY_ASSIGN_OR_RETURN(const Code* code, FindCode(stream, std::min(size, kCostBeforeCompiling) * pipeline_.cost()));
    const auto source = [&](int64_t first, int64_t count, void* room) -> const void* {
      const auto place = [&](size_t r, int64_t done) {
        const int64_t width = ir::ByteWidth(launch.results[r].dtype);
        return r == which && !is_kept ? static_cast<char*>(room) + done * width
                                      : Data(launch.results[r]) + (first + done) * width;
      };
      CursorOf<kFewTensors> at(nest, first / row.size);
      for (int64_t done = 0, column = first % row.size; done < count;
           done += row.size - column, column = 0, at.Next()) {
        RowInput inputs[kFewTensors];
        char* results[kMostFusedTensors];
        for (size_t i = 0; i < operands; ++i) {
          const Tensor& operand = *launch.operands[i];
          const int64_t offset = at.offset(static_cast<int>(i)) + column * row.strides[i];
          inputs[i] = {Data(operand) + offset * ir::ByteWidth(operand.dtype), row.strides[i] == 0};
        }
        for (size_t r = 0; r < launch.results.size(); ++r) results[r] = place(r, done);
        pipeline_.Run(code, inputs, results, std::min(count - done, row.size - column));
      }
      return place(which, 0);
    };
    EDDY_RETURN_IF_ERROR(ReduceRows(stream, folds, size, source, pipeline_.cost(), reduced));
    return true;
  }

  // A result that comes with a buffer is written where it lies.
  absl::Status Run(Stream& stream, const Launch& launch) const override {
    const int64_t size = launch.results[0].size();
    const int64_t cost = std::min(size, kCostBeforeCompiling) * pipeline_.cost();
    EDDY_ASSIGN_OR_RETURN(const Code* code, FindCode(stream, cost));
    RowInput rows[kMostFusedTensors];
    const bool in_rows = AsRows(launch.operands, rows);
    bool to_rows = true;
    for (size_t r = 0; r < launch.results.size(); ++r) {
      if (launch.results[r].buffer) {
        to_rows &= launch.results[r].HasRowMajorStrides();
        continue;
      }
      SetStrides(launch, r, in_rows);
      EDDY_RETURN_IF_ERROR(GiveBuffer(stream, launch, r));
    }
    if (in_rows && to_rows && cost < kLeastSharedCost) {
      char* results[kMostFusedTensors];
      for (size_t i = 0; i < launch.results.size(); ++i) results[i] = Data(launch.results[i]);
      pipeline_.Run(code, rows, results, size);
      return absl::OkStatus();
    }
    CpuStream& cpu = static_cast<CpuStream&>(stream);
    return launch.operands.size() + launch.results.size() <= kFewTensors
               ? RunInTiles<kFewTensors>(cpu, launch, code)
               : RunInTiles<kMostFusedTensors>(cpu, launch, code);
  }

 private:
  absl::StatusOr<const Code*> FindCode(Stream& stream, int64_t cost) const {
    if (stream.tier() == Tier::kInterpreted || pipeline_.row_code().empty()) return nullptr;
    if (spent_.load(std::memory_order_relaxed) < kCostBeforeCompiling) {
      spent_.fetch_add(stream.tier() == Tier::kCompiled ? kCostBeforeCompiling : cost + kLaunchCost,
                       std::memory_order_relaxed);
      if (stream.tier() != Tier::kCompiled) return nullptr;
    }
    absl::call_once(requested_, [&] { compilation_ = compiler_.Request(RowSource(pipeline_.row_code())); });
    if (compilation_ == nullptr) return nullptr;
    return compilation_->Find(stream.tier(), stream.control());
  }

  void SetStrides(const Launch& launch, size_t r, bool in_rows) const {
    Tensor& result = launch.results[r];
    const std::vector<size_t>& sources = layout_sources_[r];
    const auto source =
        in_rows ? sources.end()
                : std::ranges::find_if(sources, [&](size_t i) { return !IsBroadcast(*launch.operands[i]); });
    if (source == sources.end()) return result.SetRowMajorStrides();
    result.strides = DenseStrides(result.shape, OrderOf(*launch.operands[*source]));
  }

  absl::Status GiveBuffer(Stream& stream, const Launch& launch, size_t r) const {
    Tensor& result = launch.results[r];
    for (int i = 0; launch.donated >> i != 0; ++i) {
      if (pipeline_.MayOverwrite(r, i) && Reuse(launch, i, result)) return absl::OkStatus();
    }
    EDDY_ASSIGN_OR_RETURN(result.buffer, stream.AllocateBytes(result.bytes()));
    return absl::OkStatus();
  }

  template <size_t kTensors>
  absl::Status RunInTiles(CpuStream& stream, const Launch& launch, const Code* code) const {
    const Tensor* targets[kTensors];
    for (size_t i = 0; i < launch.results.size(); ++i) targets[i] = &launch.results[i];
    const auto row = [&](const RowInput* inputs, char* const* outputs, int64_t length) {
      pipeline_.Run(code, inputs, outputs, length);
      return true;
    };
    return TiledMap<kTensors>({targets, launch.results.size()}, launch.operands, pipeline_.ShortestRow(code), false)
        .Run(stream, pipeline_.cost(), row)
        .status();
  }

  const Pipeline pipeline_;
  std::vector<std::vector<size_t>> layout_sources_;
  Compiler& compiler_;
  mutable std::atomic<int64_t> spent_ = 0;
  mutable absl::once_flag requested_;
  mutable std::shared_ptr<const Compilation> compilation_;
};

// Without its last op, and with that op's operands among its results.
ir::Region ElementwisePart(ir::Region region) {
  const ir::Op& last = *region.ops.back();
  region.ops.pop_back();
  region.results.pop_back();
  for (ir::Value* operand : last.operands) {
    if (std::ranges::count(region.results, operand) == 0) region.results.push_back(operand);
  }
  return region;
}

class ConcatenatingKernel final : public Kernel {
 public:
  ConcatenatingKernel(const ir::Region& region, const ir::Op& concat, Compiler& compiler)
      : part_(ElementwisePart(region)),
        map_(part_, compiler),
        axis_(concat.axis()),
        count_(std::ssize(concat.operands)) {}

  absl::Status Run(Stream& stream, const Launch& launch) const override {
    const absl::Span<Tensor> others = launch.results.first(launch.results.size() - 1);
    absl::InlinedVector<Tensor, 4> results(others.begin(), others.end());
    EDDY_RETURN_IF_ERROR(stream.Allocate(launch.results.back()));
    Tensor place = launch.results.back();
    place.shape[axis_] /= count_;
    for (int64_t i = 0; i < count_; ++i, place.offset += place.shape[axis_] * place.strides[axis_])
      results.push_back(place);
    EDDY_RETURN_IF_ERROR(map_.Run(stream, {launch.operands, launch.donated, absl::MakeSpan(results)}));
    std::move(results.begin(), results.end() - count_, others.begin());
    return absl::OkStatus();
  }

 private:
  const ir::Region part_;
  const FusedKernel map_;
  const int axis_;
  const int64_t count_;
};

class ReducingKernel final : public Kernel {
 public:
  ReducingKernel(const ir::Region& region, const ir::Op& reduction, Compiler& compiler)
      : part_(ElementwisePart(region)),
        which_(std::ranges::find(part_.results, reduction.operands[0]) - part_.results.begin()),
        is_kept_(part_.results.size() < region.results.size()),
        map_(part_, compiler),
        reduce_(NewReductionKernel(reduction, reduction.result()->type.dtype)),
        folds_(FindFolds(CombineOf(reduction.kind), reduction.result()->type.dtype)) {}

  absl::Status Run(Stream& stream, const Launch& launch) const override {
    Tensor& last = launch.results.back();
    Tensor reduced = {.dtype = last.dtype, .shape = last.shape};
    // Until the end, the last result stands for the reduction's operand.
    last.shape = (*std::ranges::find_if(launch.operands, &Tensor::rank))->shape;
    bool done = false;
    if (last.size() > 0) {
      const Launch mapped = {launch.operands, launch.donated, launch.results.first(part_.results.size())};
      EDDY_ASSIGN_OR_RETURN(
          done, map_.RunAndReduce(static_cast<CpuStream&>(stream), mapped, which_, is_kept_, folds_, reduced));
      if (!done) EDDY_RETURN_IF_ERROR(map_.Run(stream, mapped));
    }
    const Tensor& operand = last.size() > 0 ? launch.results[which_] : last;
    if (!done) EDDY_RETURN_IF_ERROR(reduce_->Run(stream, {{&operand}, 0, {&reduced, 1}}));
    last = std::move(reduced);
    return absl::OkStatus();
  }

 private:
  const ir::Region part_;
  const size_t which_;
  const bool is_kept_;
  const FusedKernel map_;
  const std::unique_ptr<Kernel> reduce_;
  const Folds folds_;
};

}  // namespace

std::unique_ptr<Kernel> NewFusedKernel(const ir::Op& op, Compiler& compiler) {
  const ir::Op* ending = ir::EndingOf(op);
  if (ending == nullptr) return std::make_unique<FusedKernel>(*op.regions[0], compiler);
  if (ending->kind == ir::OpKind::kConcat)
    return std::make_unique<ConcatenatingKernel>(*op.regions[0], *ending, compiler);
  return std::make_unique<ReducingKernel>(*op.regions[0], *ending, compiler);
}

}  // namespace eddy::kernels::cpu
