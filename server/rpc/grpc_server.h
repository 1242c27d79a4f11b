// The services on their ports.
#ifndef EDDY_SERVER_RPC_GRPC_SERVER_H_
#define EDDY_SERVER_RPC_GRPC_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/operation/call_record.h"
#include "server/rpc/tls.h"

namespace eddy::server {

class Registry;
class Resources;

// Serves Eddy, health and reflection.
class GrpcServer {
 public:
  struct Options {
    // HOST:PORT, or unix:PATH.
    std::string address;
    // If it is not empty, health alone is also served there, without TLS.
    std::string health_address;
    TlsFiles tls;
    // After so long a silence, a client must answer a ping.
    absl::Duration keepalive;
    CallObserver observe;
  };

  // The resources and the registry must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const Options& options, Resources& resources,
                                                           Registry& registry);
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
  virtual int health_port() const = 0;
  // Fails the health check from now on, and goes on serving.
  virtual void Withdraw() = 0;
  // Refuses new calls, ends those that outlast `grace`, and returns when all have ended.
  virtual void Stop(absl::Duration grace) = 0;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_GRPC_SERVER_H_
