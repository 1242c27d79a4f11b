// The choice of a device, from the flags.
#ifndef EDDY_SERVER_DEVICES_H_
#define EDDY_SERVER_DEVICES_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "kernels/device.h"
#include "server/resources.h"

namespace eddy::server {

struct Devices {
  kernels::Device& chosen() const { return gpu != nullptr ? *gpu : *cpu; }

  std::unique_ptr<kernels::Device> cpu;
  // Null unless it is chosen.
  std::unique_ptr<kernels::Device> gpu;
  // What callers may use of the GPU's memory, by default.
  int64_t gpu_memory = 0;
};

// Says on standard error what it chose and why, unless that was the CPU by name. `on_fatal` is as cuda::Options has it.
absl::StatusOr<Devices> DevicesFromFlags(const Limits& limits, std::function<void(const absl::Status&)> on_fatal);

}  // namespace eddy::server

#endif  // EDDY_SERVER_DEVICES_H_
