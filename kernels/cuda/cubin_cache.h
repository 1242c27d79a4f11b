// Compiled kernels on disk, so that a server's second start compiles nothing.
#ifndef EDDY_KERNELS_CUDA_CUBIN_CACHE_H_
#define EDDY_KERNELS_CUDA_CUBIN_CACHE_H_

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace eddy::kernels::cuda {

// Thread-safe, and processes may share a folder. It never fails: what is damaged, or cannot be read or written, is
// a miss. Past `limit` bytes, the entries that were used longest ago go.
class CubinCache {
 public:
  // With an empty path it keeps nothing.
  CubinCache(const std::filesystem::path& folder, int64_t limit);

  // `recipe` is all that decides the cubin.
  std::optional<std::string> Find(std::string_view recipe) const;
  void Add(std::string_view recipe, std::string_view cubin);

 private:
  std::filesystem::path PathOf(std::string_view recipe) const;
  void Prune() const;

  const std::filesystem::path folder_;
  const int64_t limit_;
  // Since the last pruning.
  std::atomic<int64_t> added_;
};

// 32 bytes of SHA-256.
std::string Digest(std::string_view bytes);

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_CUBIN_CACHE_H_
