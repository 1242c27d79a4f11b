#include "server/devices.h"

#include <cstdlib>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/cuda_device.h"

namespace {

std::string FromEnvironment(const char* name, std::string_view otherwise = "") {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? value : otherwise);
}

std::string UsualKernelCache() {
  const std::string home = FromEnvironment("HOME");
  const std::string caches = FromEnvironment("XDG_CACHE_HOME", home.empty() ? "" : home + "/.cache");
  return caches.empty() ? "" : caches + "/eddy/kernels";
}

}  // namespace

ABSL_FLAG(std::string, device, FromEnvironment("EDDY_DEVICE", "auto"),
          "auto, cpu, cuda or cuda:N. By default $EDDY_DEVICE, or else auto, which takes GPU 0 if that works.");
ABSL_FLAG(std::string, cuda_path, FromEnvironment("EDDY_CUDA_PATH"),
          "Folders, with colons between them, to search first for NVIDIA's libraries. By default $EDDY_CUDA_PATH.");
ABSL_FLAG(std::string, kernel_cache, FromEnvironment("EDDY_KERNEL_CACHE", UsualKernelCache()),
          "The folder for compiled GPU kernels; if it is empty, none are kept. By default $EDDY_KERNEL_CACHE, or else "
          "eddy/kernels in the user's cache folder.");
ABSL_FLAG(bool, allow_tf32, false,
          "Let a GPU round the factors of f32 products and convolutions to 11 bits, for speed.");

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

absl::StatusOr<Devices> DevicesFromFlags(const Limits& limits, std::function<void(const absl::Status&)> on_fatal) {
  const std::string name = absl::GetFlag(FLAGS_device);
  Devices devices = {.cpu = kernels::cpu::NewDevice(limits.threads, limits.memory_cache())};
  if (name == "cpu") return devices;
  EDDY_ASSIGN_OR_RETURN(const int ordinal, OrdinalOf(name));
  absl::StatusOr<kernels::cuda::OpenDevice> opened = kernels::cuda::NewDevice(
      {.ordinal = ordinal,
       .library_folders = absl::StrSplit(absl::GetFlag(FLAGS_cuda_path), ':', absl::SkipEmpty()),
       .cache_folder = absl::GetFlag(FLAGS_kernel_cache),
       .allows_tf32 = absl::GetFlag(FLAGS_allow_tf32),
       .threads = limits.threads,
       .cache_limit = limits.memory_cache(),
       .on_fatal = std::move(on_fatal)},
      *devices.cpu);
  if (!opened.ok()) {
    if (name != "auto") return WithContext(opened.status(), "there is no CUDA device");
    std::cerr << "eddyd: using the CPU, since there is no CUDA device: " << opened.status().message() << "\n";
    return devices;
  }
  std::cerr << "eddyd: using " << opened->device->name() << " (" << opened->description << "), which has "
            << (opened->free_bytes >> 20) << " MiB free\n";
  devices.gpu = std::move(opened->device);
  // The rest is for the libraries, for graphs, and for what rounding and the caches waste.
  devices.gpu_memory = opened->free_bytes / 8 * 7;
  return devices;
}

}  // namespace eddy::server
