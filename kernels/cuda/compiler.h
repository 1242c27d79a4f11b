// From CUDA C++ to a cubin, by NVRTC.
#ifndef EDDY_KERNELS_CUDA_COMPILER_H_
#define EDDY_KERNELS_CUDA_COMPILER_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cuda/cubin_cache.h"
#include "kernels/cuda/libraries.h"

namespace eddy::kernels::cuda {

// Thread-safe.
class Compiler {
 public:
  Compiler(const Libraries& api, int architecture, const std::filesystem::path& cache_folder);

  // The source may include the files of code/.
  absl::StatusOr<std::string> Compile(const std::string& source);

 private:
  absl::StatusOr<std::string> RunNvrtc(const std::string& source) const;

  const Libraries& api_;
  const std::vector<std::string> options_;
  // A digest of all but the source that decides a cubin.
  std::string setting_;
  CubinCache cache_;
};

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_COMPILER_H_
