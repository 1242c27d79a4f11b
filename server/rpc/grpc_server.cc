#include "server/rpc/grpc_server.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/match.h"
#include "absl/synchronization/notification.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/health_check_service_interface.h"
#include "server/call.h"
#include "server/machine.h"
#include "server/rpc/gate.h"
#include "server/rpc/service.h"

namespace eddy::server {
namespace {

namespace hooks = grpc::experimental;

// Reflection is the library's own service, so it is brought to the gate from outside. That can only cancel a call.
class ReflectionGuard final : public hooks::ServerInterceptorFactoryInterface {
 public:
  // Without tenants, nobody passes.
  explicit ReflectionGuard(const Tenants* tenants) : tenants_(tenants) {}

  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* call) override {
    const bool is_reflection = call->method() != nullptr && absl::StartsWith(call->method(), "/grpc.reflection.");
    return is_reflection ? new Check(*call->server_context(), tenants_) : nullptr;
  }

 private:
  class Check final : public hooks::Interceptor {
   public:
    Check(grpc::ServerContextBase& context, const Tenants* tenants) : context_(context), tenants_(tenants) {}

    void Intercept(hooks::InterceptorBatchMethods* batch) override {
      if (batch->QueryInterceptionHookPoint(hooks::InterceptionHookPoints::POST_RECV_INITIAL_METADATA) &&
          (tenants_ == nullptr || !pass_.Obtain(context_, *tenants_, "reflection", v1::ROLE_WATCH).ok()))
        context_.TryCancel();
      batch->Proceed();
    }

   private:
    grpc::ServerContextBase& context_;
    const Tenants* const tenants_;
    Pass pass_;
  };

  const Tenants* const tenants_;
};

struct Listener {
  std::unique_ptr<grpc::Server> server;
  int port = 0;
};

struct Capacity {
  int threads, connections, message_bytes;
  // gRPC slows its senders as its buffers near this, and drops connections beyond it.
  int64_t buffer_bytes;
};

absl::StatusOr<Listener> Listen(const std::string& address, std::shared_ptr<grpc::ServerCredentials> credentials,
                                absl::Duration keepalive, Capacity capacity, const Tenants* tenants,
                                absl::Span<const std::unique_ptr<grpc::Service>> services) {
  const auto milliseconds = [](absl::Duration time) { return static_cast<int>(absl::ToInt64Milliseconds(time)); };
  Listener listener;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, std::move(credentials), &listener.port);
  // Otherwise a second server could bind the same port, and get half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, capacity.connections);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, milliseconds(absl::Seconds(20)));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds(keepalive));
  // gRPC documents the first, but acts on the second.
  for (const char* name : {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, "grpc.http2.ping_timeout_ms"})
    builder.AddChannelArgument(name, milliseconds(keepalive));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, milliseconds(absl::Seconds(5)));
  builder.SetMaxReceiveMessageSize(capacity.message_bytes);
  // A message is expanded in full before any limit is applied to it.
  for (const grpc_compression_algorithm algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(capacity.threads).Resize(capacity.buffer_bytes));
  std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> guards;
  guards.push_back(std::make_unique<ReflectionGuard>(tenants));
  builder.experimental().SetInterceptorCreators(std::move(guards));
  for (const auto& service : services) builder.RegisterService(service.get());
  listener.server = builder.BuildAndStart();
  if (listener.server == nullptr) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", Printable(address),
                                               ": the port is in use, or the address is not this machine's"));
  }
  for (const char* name : {"eddy.v1.EddyService", "eddy.v1.TrainingService"})
    listener.server->GetHealthCheckService()->SetServingStatus(name, true);
  return listener;
}

class RunningServer final : public GrpcServer {
 public:
  RunningServer(Resources& resources, Registry& registry, CallObserver observe)
      : backend_{resources, registry, std::move(observe)}, services_(NewServices(backend_)) {}

  absl::Status Start(const Options& options) {
    // The spare threads are for calls that are being refused, and the spare files for the state folder.
    constexpr int kSpareThreads = 256, kSpareFiles = 256, kHealthConnections = 64;
    const Limits& limits = backend_.resources.limits;
    const Capacity capacity = {.threads = static_cast<int>(2 * limits.calls + kSpareThreads),
                               .connections = std::max(AvailableFiles() - kSpareFiles, AvailableFiles() / 2),
                               .message_bytes = kMaxRequestBytes,
                               .buffer_bytes = std::max(int64_t{2} * kMaxRequestBytes, limits.memory / 4)};
    grpc::EnableDefaultHealthCheckService(true);
    EDDY_ASSIGN_OR_RETURN(auto credentials, CredentialsFrom(options.tls));
    if (!options.health_address.empty()) {
      EDDY_ASSIGN_OR_RETURN(
          health_,
          Listen(options.health_address, grpc::InsecureServerCredentials(), options.keepalive,
                 {.threads = 16, .connections = kHealthConnections, .message_bytes = 4096, .buffer_bytes = 16 << 20},
                 nullptr, {}));
    }
    EDDY_ASSIGN_OR_RETURN(main_, Listen(options.address, std::move(credentials), options.keepalive, capacity,
                                        &backend_.resources.tenants, services_));
    return absl::OkStatus();
  }

  int port() const override { return main_.port; }
  int health_port() const override { return health_.port; }

  void Withdraw() override {
    for (const Listener* listener : {&main_, &health_}) {
      if (listener->server != nullptr) listener->server->GetHealthCheckService()->Shutdown();
    }
  }

  void Stop(absl::Duration grace) override {
    // The calls that are told get this long to pass it on. gRPC cancels those that wait for their callers.
    constexpr absl::Duration kLastWords = absl::Milliseconds(250);
    const auto after = [](absl::Duration time) {
      return std::chrono::system_clock::now() + absl::ToChronoNanoseconds(time);
    };
    Withdraw();
    absl::Notification stopped;
    const std::jthread teller([&] { backend_.is_closing = !stopped.WaitForNotificationWithTimeout(grace); });
    main_.server->Shutdown(after(grace + kLastWords));
    stopped.Notify();
    if (health_.server != nullptr) health_.server->Shutdown(after(absl::ZeroDuration()));
  }

 private:
  Backend backend_;
  const std::vector<std::unique_ptr<grpc::Service>> services_;
  Listener main_, health_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Options& options, Resources& resources,
                                                              Registry& registry) {
  auto server = std::make_unique<RunningServer>(resources, registry, options.observe);
  EDDY_RETURN_IF_ERROR(server->Start(options));
  return server;
}

}  // namespace eddy::server
