// The service on a port.
#ifndef EDDY_SERVER_GRPC_SERVER_H_
#define EDDY_SERVER_GRPC_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace eddy::server {

class Registry;
class Resources;

// Serves Eddy, health and reflection.
class GrpcServer {
 public:
  // `address` is HOST:PORT. The resources must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const std::string& address, Resources& resources,
                                                           Registry& registry);
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
  // Fails the health check, refuses new calls, cancels those that outlast `grace`, and returns when all have ended.
  virtual void Stop(absl::Duration grace) = 0;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_GRPC_SERVER_H_
