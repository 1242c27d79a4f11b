// The CUDA device.
#ifndef EDDY_KERNELS_CUDA_CUDA_DEVICE_H_
#define EDDY_KERNELS_CUDA_CUDA_DEVICE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/collective.h"
#include "kernels/device.h"

namespace eddy::kernels::cuda {

struct Options {
  int ordinal = 0;
  // Whether one past the last GPU is the first again.
  bool wraps_ordinal = false;
  // Searched for NVIDIA's libraries before the system's folders.
  std::vector<std::string> library_folders;
  // For compiled kernels. If it is empty, none are kept.
  std::filesystem::path cache_folder;
  bool allows_tf32 = false;
  // How many may compile at once.
  int threads = 1;
  // How many freed bytes the arenas keep.
  int64_t cache_limit = 0;
  // Is called once, on any thread, when an error has ruined the GPU. Only a new process can use it again.
  std::function<void(const absl::Status&)> on_fatal;
};

struct OpenDevice {
  std::unique_ptr<Device> device;
  // As "NVIDIA H100 80GB HBM3, sm_90".
  std::string description;
  int64_t free_bytes;
  // Loads NCCL. It may be called while the device lives.
  std::function<absl::StatusOr<std::unique_ptr<Collective>>()> new_collective;
};

// Compiles and runs a kernel before it returns. The error names what is missing. `host` compiles the loops that have
// only the host's scalars in them, and must outlive the device.
absl::StatusOr<OpenDevice> NewDevice(const Options& options, Device& host);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_CUDA_DEVICE_H_
