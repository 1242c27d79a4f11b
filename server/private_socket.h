// The place of a socket that no other user can reach.
#ifndef EDDY_SERVER_PRIVATE_SOCKET_H_
#define EDDY_SERVER_PRIVATE_SOCKET_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace eddy::server {

// A new folder, closed to others, which is removed with this.
class PrivateSocket {
 public:
  static absl::StatusOr<std::unique_ptr<PrivateSocket>> Make();
  ~PrivateSocket();

  // As gRPC takes it.
  std::string address() const { return "unix:" + (folder_ / "socket").string(); }

 private:
  explicit PrivateSocket(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path folder_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_PRIVATE_SOCKET_H_
