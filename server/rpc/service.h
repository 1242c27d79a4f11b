// The table's methods as gRPC services.
#ifndef EDDY_SERVER_RPC_SERVICE_H_
#define EDDY_SERVER_RPC_SERVICE_H_

#include <atomic>
#include <memory>
#include <vector>

#include "grpcpp/impl/service_type.h"
#include "server/operation/call_record.h"
#include "server/rpc/bouncer.h"

namespace eddy::server {

class Registry;
class Resources;

struct Backend {
  Resources& resources;
  Registry& registry;
  CallObserver observe;
  // Once it is set, the calls under way end with an error that says so.
  std::atomic<bool> is_closing = false;
  Bouncer bouncer;
};

// The backend must outlive them.
std::vector<std::unique_ptr<grpc::Service>> NewServices(Backend& backend);

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_SERVICE_H_
