#include "kernels/cpu/fused.h"

#include <atomic>
#include <vector>

#include "absl/base/call_once.h"
#include "kernels/cpu/pipeline.h"
#include "kernels/cpu/tiled_map.h"

namespace eddy::kernels::cpu {
namespace {

// About as much work as compiling is, in the units of CpuStream, with so much for each launch.
constexpr int64_t kCostBeforeCompiling = int64_t{1} << 23;
constexpr int64_t kLaunchCost = 1024;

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
  FusedKernel(const ir::Region& region, Compiler& compiler) : pipeline_(region), compiler_(compiler) {
    for (const ir::Value* result : region.results) layout_sources_.push_back(LayoutSources(region, result));
  }

  absl::Status Run(Stream& stream, const Launch& launch) const override {
    const int64_t size = launch.results[0].size();
    const int64_t cost = std::min(size, kCostBeforeCompiling) * pipeline_.cost();
    EDDY_ASSIGN_OR_RETURN(const Code* code, FindCode(stream, cost));
    RowInput rows[kMostFusedTensors];
    const bool in_rows = AsRows(launch.operands, rows);
    EDDY_RETURN_IF_ERROR(PlaceResults(stream, launch, in_rows));
    if (in_rows && cost < kLeastSharedCost) {
      char* results[kMostFusedTensors];
      for (size_t i = 0; i < launch.results.size(); ++i) results[i] = Data(launch.results[i]);
      pipeline_.Run(code, rows, results, size);
      return absl::OkStatus();
    }
    constexpr size_t kFewTensors = 12;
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

  absl::Status PlaceResults(Stream& stream, const Launch& launch, bool in_rows) const {
    for (size_t r = 0; r < launch.results.size(); ++r) {
      Tensor& result = launch.results[r];
      const std::vector<size_t>& sources = layout_sources_[r];
      const auto source =
          in_rows ? sources.end()
                  : std::ranges::find_if(sources, [&](size_t i) { return !IsBroadcast(*launch.operands[i]); });
      if (source == sources.end()) {
        result.SetRowMajorStrides();
      } else {
        result.strides = DenseStrides(result.shape, OrderOf(*launch.operands[*source]));
      }
      bool reused = false;
      for (int i = 0; launch.donated >> i != 0 && !reused; ++i)
        reused = pipeline_.MayOverwrite(r, i) && Reuse(launch, i, result);
      if (reused) continue;
      EDDY_ASSIGN_OR_RETURN(result.buffer, stream.AllocateBytes(result.bytes()));
    }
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

}  // namespace

std::unique_ptr<Kernel> NewFusedKernel(const ir::Op& op, Compiler& compiler) {
  return std::make_unique<FusedKernel>(*op.regions[0], compiler);
}

}  // namespace eddy::kernels::cpu
