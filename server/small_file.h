// A file of the operator's, read whole.
#ifndef EDDY_SERVER_SMALL_FILE_H_
#define EDDY_SERVER_SMALL_FILE_H_

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "absl/status/statusor.h"

namespace eddy::server {

// Errors do not name it.
inline absl::StatusOr<std::string> ReadSmallFile(const std::filesystem::path& path) {
  constexpr uintmax_t kMostBytes = 16 << 20;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) return absl::InvalidArgumentError("it is not a regular file");
  if (error) return absl::InvalidArgumentError(error.message());
  if (size > kMostBytes) return absl::InvalidArgumentError("it is larger than 16 MiB");
  std::ifstream file(path, std::ios::binary);
  if (!file.is_open()) return absl::InvalidArgumentError(std::generic_category().message(errno));
  std::string bytes(size, '\0');
  if (!file.read(bytes.data(), std::ssize(bytes))) return absl::InvalidArgumentError("it could not be read to its end");
  return bytes;
}

}  // namespace eddy::server

#endif  // EDDY_SERVER_SMALL_FILE_H_
