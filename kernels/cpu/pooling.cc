#include "kernels/cpu/pooling.h"

#include <algorithm>

#include "core/ir/error.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/pool_windows.h"

namespace eddy::kernels::cpu {
namespace {

absl::Status RunPooling(const ir::Op& op, CpuStream& stream, const Launch& launch) {
  Tensor& result = launch.results[0];
  const Order order = ChannelsLastOrder(result.rank());
  EDDY_RETURN_IF_ERROR(Allocate(stream, result, order));
  EDDY_ASSIGN_OR_RETURN(const Tensor first, InOrder(stream, *launch.operands[0], order));
  EDDY_ASSIGN_OR_RETURN(const Tensor last,
                        launch.operands.size() == 1 ? first : InOrder(stream, *launch.operands[1], order));
  const bool spreads = op.kind == ir::OpKind::kMaxPoolScatter || op.kind == ir::OpKind::kAvgPoolGrad;
  const Tensor& unpooled = spreads ? result : last;
  const Tensor& pooled = spreads ? last : result;
  if (spreads) EDDY_RETURN_IF_ERROR(Fill(stream, result));
  if (pooled.size() == 0) return absl::OkStatus();

  const Pooling pooling = {.space = SlidingWindow(op, unpooled.shape, pooled.shape, op.List(ir::Attr::kWindow)),
                           .channels = result.shape[1],
                           .x = Data(first),
                           .unpooled = Data(unpooled),
                           .pooled = Data(pooled)};
  const auto& [height, width] = pooling.space;
  const int64_t taps = std::min(height.window, height.input) * std::min(width.window, width.input);
  const double window_cost = static_cast<double>(taps + 1) * static_cast<double>(pooling.channels + 16);
  // Windows may overlap, so one thread adds all those of an image.
  const int64_t places = height.output * width.output, group = spreads ? places : 1;
  const PoolFunction pool = FindPoolFunction(op.kind, result.dtype);
  return stream.ForEach(
      result.shape[0] * places / group, window_cost * static_cast<double>(group),
      [&](int64_t begin, int64_t end, Worker& worker) { pool(pooling, begin * group, end * group, worker); });
}

}  // namespace

std::unique_ptr<Kernel> NewPoolingKernel(const ir::Op& op) {
  return MakeKernel([&op](CpuStream& stream, const Launch& launch) { return RunPooling(op, stream, launch); });
}

}  // namespace eddy::kernels::cpu
