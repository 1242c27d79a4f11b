// The device that computes on the host's cores.
#ifndef EDDY_KERNELS_CPU_CPU_DEVICE_H_
#define EDDY_KERNELS_CPU_CPU_DEVICE_H_

#include <cstdint>
#include <memory>

#include "kernels/device.h"

namespace eddy::kernels::cpu {

// One kernel uses at most `threads` threads, its caller's included. Up to `cache_limit` freed bytes are kept for reuse.
std::unique_ptr<Device> NewDevice(int threads, int64_t cache_limit);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_CPU_DEVICE_H_
