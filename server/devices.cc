#include "server/devices.h"

#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/ir/error.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/cuda_device.h"

namespace eddy::server {
namespace {

absl::StatusOr<int> OrdinalOf(std::string_view name) {
  int ordinal = 0;
  std::string_view number = name;
  if (name == "auto" || name == "cuda" ||
      (absl::ConsumePrefix(&number, "cuda:") && absl::SimpleAtoi(number, &ordinal) && ordinal >= 0))
    return ordinal;
  return absl::InvalidArgumentError(absl::StrCat("--device must be auto, cpu, cuda or cuda:N, not ", Quoted(name)));
}

}  // namespace

absl::StatusOr<Devices> OpenDevices(const DeviceSettings& settings, const Limits& limits,
                                    std::function<void(const absl::Status&)> on_fatal) {
  const std::string& name = settings.name;
  Devices devices = {.cpu = kernels::cpu::NewDevice(limits.threads, limits.memory_cache())};
  if (name == "cpu") return devices;
  EDDY_ASSIGN_OR_RETURN(const int ordinal, OrdinalOf(name));
  const bool is_numbered = name.starts_with("cuda:");
  absl::StatusOr<kernels::cuda::OpenDevice> opened =
      kernels::cuda::NewDevice({.ordinal = is_numbered ? ordinal : settings.turn,
                                .wraps_ordinal = !is_numbered,
                                .library_folders = settings.library_folders,
                                .cache_folder = settings.kernel_cache,
                                .allows_tf32 = settings.allows_tf32,
                                .threads = limits.threads,
                                .cache_limit = limits.memory_cache(),
                                .on_fatal = std::move(on_fatal)},
                               *devices.cpu);
  if (!opened.ok()) {
    if (name != "auto") return WithContext(opened.status(), "there is no CUDA device");
    LOG(INFO) << "using the CPU, since there is no CUDA device: " << opened.status().message();
    return devices;
  }
  LOG(INFO) << "using " << opened->device->name() << " (" << opened->description << "), which has "
            << (opened->free_bytes >> 20) << " MiB free";
  devices.gpu = std::move(opened->device);
  devices.new_collective = std::move(opened->new_collective);
  // The rest is for the libraries, for graphs, and for what rounding and the caches waste.
  devices.gpu_memory = opened->free_bytes / 8 * 7;
  return devices;
}

}  // namespace eddy::server
