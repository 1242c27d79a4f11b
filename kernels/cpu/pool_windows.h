// The innermost loops of pooling, with vectors along the channels.
#ifndef EDDY_KERNELS_CPU_POOL_WINDOWS_H_
#define EDDY_KERNELS_CPU_POOL_WINDOWS_H_

#include <cstdint>

#include "kernels/cpu/cpu_stream.h"
#include "kernels/sliding_window.h"

namespace eddy::kernels::cpu {

// The arrays are dense and channels-last.
struct Pooling {
  SlidingWindow space;
  int64_t channels;
  // What the max ops choose from.
  const void* x;
  // Like x: what max_pool_gather and avg_pool read, and max_pool_scatter and avg_pool_grad add to.
  void* unpooled;
  // What the other ops write, and those two read.
  void* pooled;
};

// Does the windows from `begin` to `end`, which count through the images and their places in row-major order.
using PoolFunction = void (*)(const Pooling& pooling, int64_t begin, int64_t end, Worker& worker);

// For f32 or f64.
PoolFunction FindPoolFunction(ir::OpKind kind, ir::DType dtype);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_POOL_WINDOWS_H_
