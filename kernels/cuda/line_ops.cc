#include "kernels/cuda/line_ops.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "core/ir/error.h"
#include "kernels/cuda/layout.h"

namespace eddy::kernels::cuda {
namespace {

// The operand, and the result with its new buffer, as [outer, along, inner].
absl::StatusOr<std::pair<Tensor, Tensor>> AsLines(CudaStream& stream, const Launch& launch, int axis) {
  EDDY_RETURN_IF_ERROR(stream.Allocate(launch.results[0]));
  EDDY_ASSIGN_OR_RETURN(Tensor x, Regrouped(stream, *launch.operands[0], {axis, axis + 1}));
  EDDY_ASSIGN_OR_RETURN(Tensor y, Regrouped(stream, launch.results[0], {axis, axis + 1}));
  return std::pair(std::move(x), std::move(y));
}

void ReverseLines(Tensor& x) {
  x.offset += (x.shape[1] - 1) * x.strides[1];
  x.strides[1] = -x.strides[1];
}

class Scan {
 public:
  Scan(const ir::Op& op, Modules& modules)
      : op_(op),
        module_(modules.Find({"scan", absl::Substitute("Scan<$0, $1>", Name(op.result()->type.dtype),
                                                       op.kind == ir::OpKind::kCumulativeSum ? "Sum" : "Prod")})) {
    modules.Request(*module_, Passing::kByValue);
  }

  // Few lines are cut into parts. One launch finds their totals, and in the next each part starts from those before it.
  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    constexpr int64_t kAmpleThreads = 1 << 16, kFewestTurns = 64, kMostTotalTurns = 64;
    EDDY_ASSIGN_OR_RETURN(auto both, AsLines(stream, launch, op_.axis()));
    auto& [x, y] = both;
    if (op_.Bool(ir::Attr::kReverse)) {
      ReverseLines(x);
      ReverseLines(y);
    }
    code::ScanArguments a = {
        .lines = LinesOf(x), .x = ViewOfLines(stream, x), .exclusive = op_.Bool(ir::Attr::kExclusive)};
    a.lanes = a.lines.inner == 1 && a.lines.length >= code::kWarp ? code::kWarp : 1;
    const int64_t threads = a.lines.count * a.lanes, turns = CeilDiv(a.lines.length, a.lanes);
    const int64_t parts =
        std::clamp<int64_t>(std::min(kAmpleThreads / threads, turns / kFewestTurns), 1, kMostTotalTurns * a.lanes);
    a.span = CeilDiv(turns, parts) * a.lanes;
    a.parts = CeilDiv(a.lines.length, a.span);
    const Cost cost = Cost::OfElements(y.size());
    Buffer totals;
    if (a.parts > 1) {
      EDDY_ASSIGN_OR_RETURN(totals, stream.AllocateBytes(a.lines.count * a.parts * int64_t{sizeof(double)}));
      a.totals = static_cast<char*>(totals.address());
      EDDY_RETURN_IF_ERROR(stream.Launch(*module_, threads * a.parts, cost, Arguments(a)));
    }
    a.y = ViewOfLines(stream, y);
    return stream.Launch(*module_, threads * a.parts, cost, Arguments(a));
  }

 private:
  const ir::Op& op_;
  const std::shared_ptr<const Module> module_;
};

class TopK {
 public:
  TopK(const ir::Op& op, Modules& modules) : op_(op), sorter_(modules, op.operands[0]->type.dtype) {}

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    EDDY_ASSIGN_OR_RETURN(const auto both, AsLines(stream, launch, op_.axis()));
    return sorter_.Sort(stream, both.first, op_.Bool(ir::Attr::kDescending), both.second);
  }

 private:
  const ir::Op& op_;
  const Sorter sorter_;
};

}  // namespace

Sorter::Sorter(Modules& modules, ir::DType dtype)
    : modules_(modules, kVariants, [dtype](int variant) {
        return Source{"sort", variant == kMergeRuns ? "MergeRuns" : absl::Substitute("SortRuns<$0>", Name(dtype))};
      }) {
  modules_.Request(kSortRuns);
}

absl::Status Sorter::Sort(CudaStream& stream, const Tensor& x, bool descending, const Tensor& positions) const {
  constexpr double kCostPerEntry = 32;
  code::SortArguments a = {.lines = LinesOf(x),
                           .x = ViewOfLines(stream, x),
                           .positions = ViewOfLines(stream, positions),
                           .run = std::min<int64_t>(x.shape[1], code::kBlock),
                           .keep = positions.shape[1],
                           .descending = descending};
  const int64_t blocks = CeilDiv(a.lines.count * CeilDiv(a.lines.length, a.run), code::kBlock / a.run);
  Buffer from;
  for (bool merges = false;; merges = true) {
    const int64_t sorted = merges ? 2 * a.run : a.run;
    Buffer to;
    if (sorted < a.lines.length) {
      EDDY_ASSIGN_OR_RETURN(to, stream.AllocateBytes(x.size() * int64_t{sizeof(code::SortEntry)}));
    }
    a.from = std::exchange(a.to, to ? static_cast<code::SortEntry*>(to.address()) : nullptr);
    EDDY_RETURN_IF_ERROR(stream.Launch(modules_[merges ? kMergeRuns : kSortRuns],
                                       merges ? x.size() : blocks * code::kBlock,
                                       Cost::OfElements(kCostPerEntry * x.size()), Arguments(a)));
    if (!to) return absl::OkStatus();
    from = std::move(to);
    a.run = sorted;
  }
}

std::unique_ptr<Kernel> NewScanKernel(const ir::Op& op, Modules& modules) { return MakeKernel<Scan>(op, modules); }
std::unique_ptr<Kernel> NewTopKKernel(const ir::Op& op, Modules& modules) { return MakeKernel<TopK>(op, modules); }

}  // namespace eddy::kernels::cuda
