// The choice of a device.
#ifndef EDDY_SERVER_DEVICES_H_
#define EDDY_SERVER_DEVICES_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/collective.h"
#include "kernels/device.h"
#include "server/tenancy/limits.h"

namespace eddy::server {

struct DeviceSettings {
  // "auto", "cpu", "cuda" or "cuda:N".
  std::string name;
  std::vector<std::string> library_folders;
  std::string kernel_cache;
  bool allows_tf32 = false;
  // Unless the name has a number, the servers on one machine take its GPUs in turn.
  int turn = 0;
};

struct Devices {
  kernels::Device& chosen() const { return gpu != nullptr ? *gpu : *cpu; }

  std::unique_ptr<kernels::Device> cpu;
  // Null unless it is chosen.
  std::unique_ptr<kernels::Device> gpu;
  // What callers may use of the GPU's memory, by default.
  int64_t gpu_memory = 0;
  // For the GPU.
  std::function<absl::StatusOr<std::unique_ptr<kernels::Collective>>()> new_collective;
};

// Logs what it chose and why, unless that was the CPU by name. `on_fatal` is as cuda::Options has it.
absl::StatusOr<Devices> OpenDevices(const DeviceSettings& settings, const Limits& limits,
                                    std::function<void(const absl::Status&)> on_fatal);

}  // namespace eddy::server

#endif  // EDDY_SERVER_DEVICES_H_
