#include "server/private_socket.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "absl/strings/ascii.h"

namespace eddy::server {
namespace {

// The path of a socket is short, and it is also part of a URI.
bool Suits(std::string_view folder) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/._-").find(c) != std::string::npos;
  };
  return folder.starts_with('/') && !folder.starts_with("//") && folder.size() <= 80 &&
         std::ranges::all_of(folder, is_plain);
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateSocket>> PrivateSocket::Make() {
  for (const char* parent : std::initializer_list<const char*>{std::getenv("TMPDIR"), "/tmp"}) {
    if (parent == nullptr || !Suits(parent)) continue;
    std::string folder = std::filesystem::path(parent) / "eddy-XXXXXX";
    if (mkdtemp(folder.data()) != nullptr) return std::unique_ptr<PrivateSocket>(new PrivateSocket(folder));
  }
  return absl::ErrnoToStatus(errno, "cannot make a folder for the private socket in $TMPDIR or /tmp");
}

PrivateSocket::~PrivateSocket() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace eddy::server
