// An entry is the digest of its cubin, and then the cubin. Its name is the digest of its recipe.
#include "kernels/cuda/cubin_cache.h"

#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <tuple>
#include <vector>

#include "absl/strings/escaping.h"

namespace eddy::kernels::cuda {
namespace {

namespace fs = std::filesystem;

// A new format gets a new folder.
constexpr std::string_view kFormat = "cubins-1";
// A pruning lists the whole folder, so it waits until this share of the limit has been added.
constexpr int64_t kPruningsPerLimit = 16;

}  // namespace

std::string Digest(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

CubinCache::CubinCache(const fs::path& folder, int64_t limit)
    : folder_(folder.empty() ? folder : folder / kFormat), limit_(limit), added_(limit) {}

fs::path CubinCache::PathOf(std::string_view recipe) const { return folder_ / absl::BytesToHexString(Digest(recipe)); }

std::optional<std::string> CubinCache::Find(std::string_view recipe) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = PathOf(recipe);
  std::ostringstream entry;
  entry << std::ifstream(path, std::ios::binary).rdbuf();
  if (entry.view().size() < SHA256_DIGEST_LENGTH) return std::nullopt;
  const std::string_view cubin = entry.view().substr(SHA256_DIGEST_LENGTH);
  if (!entry.view().starts_with(Digest(cubin))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string(cubin);
}

void CubinCache::Add(std::string_view recipe, std::string_view cubin) {
  if (folder_.empty()) return;
  std::error_code error;
  // What is in it gets run, so it is this user's alone.
  if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);
  std::string draft = folder_ / "draft-XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return;
  const std::string entry = Digest(cubin).append(cubin);
  const bool is_whole = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !is_whole || rename(draft.c_str(), PathOf(recipe).c_str()) != 0) unlink(draft.c_str());
  if ((added_ += std::ssize(entry)) <= limit_ / kPruningsPerLimit) return;
  added_ = 0;
  Prune();
}

void CubinCache::Prune() const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> entries;
  std::error_code error, ignored;
  for (fs::directory_iterator at(folder_, error), end; !error && at != end; at.increment(error)) {
    const auto size = static_cast<int64_t>(at->file_size(ignored));
    if (size >= 0) entries.emplace_back(at->last_write_time(ignored), size, at->path());
  }
  std::ranges::sort(entries, std::greater());
  int64_t total = 0;
  for (const auto& [time, size, path] : entries) {
    if ((total += size) > limit_) fs::remove(path, ignored);
  }
}

}  // namespace eddy::kernels::cuda
