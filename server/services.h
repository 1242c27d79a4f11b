// The gRPC services, which only convert and delegate.
#ifndef EDDY_SERVER_SERVICES_H_
#define EDDY_SERVER_SERVICES_H_

#include <memory>

#include "server/dispatcher.h"

namespace eddy::server {

std::unique_ptr<grpc::Service> NewEddyService(Dispatcher dispatcher);
std::unique_ptr<grpc::Service> NewTrainingService(Dispatcher dispatcher);

}  // namespace eddy::server

#endif  // EDDY_SERVER_SERVICES_H_
