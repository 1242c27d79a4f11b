// Generated services read and parse a request before their code sees the call. Here every method is registered as a
// stream of bytes in both directions, which looks the same to a client, so that a stranger's request is never read, and
// a tenant's is parsed at its expense. The handlers are built from the classes that generated code uses.
#include "server/rpc/service.h"

#include <sys/prctl.h>

#include <chrono>
#include <cstring>
#include <map>

#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/method_handler.h"
#include "server/messages.h"
#include "server/rpc/exchange.h"
#include "server/rpc/gate.h"
#include "server/rpc/method_table.h"

namespace eddy::server {
namespace {

using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  const google::rpc::Status rich = EncodeStatus(status);
  return {static_cast<grpc::StatusCode>(rich.code()), rich.message(), rich.SerializeAsString()};
}

// gRPC finds this out by a wait of no length, which Linux would stretch to the thread's timer slack of 50 µs.
bool IsCancelled(const grpc::ServerContextBase& context) {
  [[maybe_unused]] thread_local const int once = prctl(PR_SET_TIMERSLACK, 1UL, 0UL, 0UL, 0UL);
  return context.IsCancelled();
}

class GrpcWire final : public Wire {
 public:
  explicit GrpcWire(Stream& stream) : stream_(stream) {}

  std::optional<std::vector<std::string_view>> Receive() override {
    grpc::ByteBuffer buffer;
    if (!stream_.Read(&buffer) || !buffer.Dump(&slices_).ok()) return std::nullopt;
    std::vector<std::string_view> parts;
    for (const grpc::Slice& slice : slices_)
      parts.emplace_back(reinterpret_cast<const char*>(slice.begin()), slice.size());
    return parts;
  }

  void Forget() override { slices_.clear(); }

  bool Send(const google::protobuf::Message& message, bool is_last) override {
    grpc::Slice slice(static_cast<size_t>(message.GetCachedSize()));
    message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
    return stream_.Write(grpc::ByteBuffer(&slice, 1),
                         is_last ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions());
  }

 private:
  Stream& stream_;
  std::vector<grpc::Slice> slices_;
};

class Handler final : public grpc::internal::MethodHandler {
 public:
  Handler(const Method& method, Backend& backend)
      : method_(method), name_(std::strrchr(method.path, '/') + 1), backend_(backend) {}

  void RunHandler(const HandlerParameter& parameter) override {
    const auto start = std::chrono::steady_clock::now();
    const grpc::ServerContextBase& context = *parameter.server_context;
    // These stay until the status has left, which a reader that is slow can delay.
    Pass pass;
    std::optional<Bouncer::Admission> admission;
    std::optional<GrpcWire> wire;
    std::optional<Exchange> exchange;
    const auto serve = [&](Stream& stream) {
      EDDY_RETURN_IF_ERROR(pass.Obtain(context, backend_.resources.tenants, name_, method_.role));
      admission.emplace(backend_.bouncer, context, *pass.caller());
      exchange.emplace(wire.emplace(stream), backend_.resources, backend_.registry, *pass.caller(),
                       method_.guests ? method_.role : v1::ROLE_UNSPECIFIED, LivenessOf(context, *pass.caller()));
      const absl::Status status = method_.serve(*exchange);
      wire->Forget();
      pass.Conclude();
      return status;
    };
    grpc::internal::TemplatedBidiStreamingHandler<Stream, false>([&](grpc::ServerContext*, Stream* stream) {
      const absl::Status status = serve(*stream);
      const bool has_id = exchange.has_value() && !exchange->request_id().empty();
      backend_.observe({.method = name_,
                        .tenant = pass.caller() != nullptr ? std::string_view(pass.caller()->tenant.name) : "",
                        .request_id = has_id ? exchange->request_id() : Header(context, "x-request-id").value_or(""),
                        .peer = [&] { return context.peer(); },
                        .status = status,
                        .time = absl::FromChrono(std::chrono::steady_clock::now() - start)});
      return ToGrpc(status);
    }).RunHandler(parameter);
  }

 private:
  Liveness LivenessOf(const grpc::ServerContextBase& context, const Identity& caller) const {
    return [&context, &caller, &is_closing = backend_.is_closing] {
      if (is_closing) return Error(Reason::kShuttingDown, "the server is shutting down");
      if (std::chrono::system_clock::now() >= context.deadline())
        return absl::DeadlineExceededError("the deadline has passed");
      return IsCancelled(context) ? absl::CancelledError("the call was cancelled") : caller.CheckValid();
    };
  }

  const Method& method_;
  const std::string_view name_;
  Backend& backend_;
};

class Service final : public grpc::Service {
 public:
  void Add(const Method& method, Backend& backend) {
    AddMethod(new grpc::internal::RpcServiceMethod(method.path, grpc::internal::RpcMethod::BIDI_STREAMING,
                                                   new Handler(method, backend)));
  }
};

}  // namespace

// Reflection takes the name of a service from its first method, so each has an object of its own.
std::vector<std::unique_ptr<grpc::Service>> NewServices(Backend& backend) {
  std::vector<std::unique_ptr<grpc::Service>> services;
  std::map<std::string_view, Service*> by_name;
  for (const Method& method : AllMethods()) {
    const std::string_view path = method.path;
    Service*& service = by_name[path.substr(0, path.rfind('/'))];
    if (service == nullptr) services.emplace_back(service = new Service());
    service->Add(method, backend);
  }
  return services;
}

}  // namespace eddy::server
