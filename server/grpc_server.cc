#include "server/grpc_server.h"

#include <chrono>

#include "grpcpp/health_check_service_interface.h"
#include "server/services.h"

namespace eddy::server {
namespace {

// Each call has a thread. Beyond this many, calls are refused with RESOURCE_EXHAUSTED.
constexpr int kMaxCallThreads = 2048;

class RunningServer final : public GrpcServer {
 public:
  RunningServer(const std::string& address, Dispatcher dispatcher)
      : services_{NewEddyService(dispatcher), NewTrainingService(dispatcher)} {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
    // Otherwise a second server could bind the same port, and get half of the connections.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCallThreads));
    for (const auto& service : services_) builder.RegisterService(service.get());
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return;
    for (const char* name : {"eddy.v1.EddyService", "eddy.v1.TrainingService"})
      server_->GetHealthCheckService()->SetServingStatus(name, true);
  }

  bool started() const { return server_ != nullptr; }
  int port() const override { return port_; }

  void Stop(absl::Duration grace) override {
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + absl::ToChronoNanoseconds(grace));
  }

 private:
  const std::unique_ptr<grpc::Service> services_[2];
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const std::string& address, Resources& resources,
                                                              Registry& registry) {
  auto server = std::make_unique<RunningServer>(address, Dispatcher(resources, registry));
  if (server->started()) return server;
  return absl::UnavailableError(absl::StrCat("cannot listen on ", Printable(address),
                                             ": the port is in use, or the address is not this machine's"));
}

}  // namespace eddy::server
