#include "server/grpc_server.h"

#include <chrono>

#include "absl/hash/hash.h"
#include "absl/strings/strip.h"
#include "core/wire/types.h"
#include "eddy/v1/service.grpc.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/rpc/status.pb.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/health_check_service_interface.h"
#include "server/methods.h"

namespace eddy::server {
namespace {

using Context = grpc::ServerContext;
using google::protobuf::Message;

// Each call has a thread. Beyond this many, calls are refused with RESOURCE_EXHAUSTED.
constexpr int kMaxCallThreads = 2048;

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  // The message travels twice, and escaped, in trailers that clients may refuse above 8 KB.
  const std::string message = Printable(status.message(), 1200);
  google::rpc::ErrorInfo info;
  info.set_domain("eddy");
  info.set_reason(absl::StatusCodeToString(status.code()));
  status.ForEachPayload([&](std::string_view key, const absl::Cord& value) {
    if (absl::ConsumePrefix(&key, kFactPrefix))
      (key == "reason" ? *info.mutable_reason() : (*info.mutable_metadata())[key]) = std::string(value);
  });
  google::rpc::Status rich;
  rich.set_code(status.raw_code());
  rich.set_message(message);
  rich.add_details()->PackFrom(info);
  return {static_cast<grpc::StatusCode>(status.raw_code()), message, rich.SerializeAsString()};
}

// A caller is known by the token that it presents. Those without one are all one caller.
std::string Owner(const Context& context) {
  const auto found = context.client_metadata().find("authorization");
  return found == context.client_metadata().end() ? "" : std::string(found->second.data(), found->second.size());
}

Liveness LivenessOf(const Context& context) {
  return [&context] {
    if (std::chrono::system_clock::now() >= context.deadline())
      return absl::DeadlineExceededError("the deadline has passed");
    return context.IsCancelled() ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
  };
}

absl::Status CheckSize(const Message& response) {
  if (static_cast<int64_t>(response.ByteSizeLong()) <= kMaxResponseBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the response would pass the limit of ", kMaxResponseBytes,
               " bytes; use fewer inputs and outputs, or shorter names");
}

template <typename Response>
Send<Response> SendTo(grpc::ServerWriter<Response>& writer) {
  return [&writer](const Response& message) {
    EDDY_RETURN_IF_ERROR(CheckSize(message));
    return writer.Write(message) ? absl::OkStatus() : absl::CancelledError("the caller has closed the stream");
  };
}

uint64_t Fingerprint(const Message& request) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    request.SerializeToCodedStream(&coded);
  }
  return absl::HashOf(request.GetTypeName(), bytes);
}

template <typename Request>
std::string_view RequestId(const Request& request) {
  if constexpr (requires { request.options().request_id(); }) return request.options().request_id();
  if constexpr (requires { request.request_id(); }) return request.request_id();
  return {};
}

class Service final : public v1::EddyService::Service {
 public:
  explicit Service(Resources& resources) : resources_(resources) {}

#define EDDY_UNARY(Method, Response)                                                                           \
  grpc::Status Method(Context* context, const v1::Method##Request* request, v1::Response* response) override { \
    return Answer(*context, *request, *response,                                                               \
                  [&](Call& call) { return server::Method(call, *request, *response); });                      \
  }
  EDDY_UNARY(GetServerInfo, ServerInfo)
  EDDY_UNARY(LoadProgram, LoadedProgram)
  EDDY_UNARY(GetProgram, LoadedProgram)
  EDDY_UNARY(ListPrograms, ListProgramsResponse)
  EDDY_UNARY(DeleteProgram, DeleteProgramResponse)
  EDDY_UNARY(SplitProgram, Split)
  EDDY_UNARY(ListSavedValues, ListSavedValuesResponse)
  EDDY_UNARY(RenewLeases, RenewLeasesResponse)
  EDDY_UNARY(Release, ReleaseResponse)
#undef EDDY_UNARY

#define EDDY_EXECUTION(Method)                                                                               \
  grpc::Status Method(Context* context, const v1::Method##Request* request, v1::Results* results) override { \
    return Executed(*context, *request, nullptr, *results);                                                  \
  }                                                                                                          \
  grpc::Status Stream##Method(Context* context, const v1::Method##Request* request,                          \
                              grpc::ServerWriter<v1::Event>* writer) override {                              \
    return Streamed(*context, *request, *writer);                                                            \
  }
  EDDY_EXECUTION(Run)
  EDDY_EXECUTION(Forward)
  EDDY_EXECUTION(Backward)
  EDDY_EXECUTION(ValueAndGrad)
#undef EDDY_EXECUTION

  grpc::Status ExportProgram(Context* context, const v1::ExportProgramRequest* request,
                             grpc::ServerWriter<v1::ExportProgramResponse>* writer) override {
    Call call(resources_, Owner(*context), LivenessOf(*context));
    return ToGrpc(server::ExportProgram(call, *request, SendTo(*writer)));
  }

  grpc::Status Download(Context* context, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* writer) override {
    Call call(resources_, Owner(*context), LivenessOf(*context));
    return ToGrpc(server::Download(call, *request, SendTo(*writer)));
  }

  grpc::Status Upload(Context* context, grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::RemoteValue* response) override {
    v1::UploadRequest first;
    const bool more = reader->Read(&first);
    const auto next = [&](v1::UploadRequest& request) { return more && reader->Read(&request); };
    return Answer(*context, first, *response, [&](Call& call) { return server::Upload(call, first, next, *response); });
  }

 private:
  template <typename Request>
  grpc::Status Answer(const Context& context, const Request& request, Message& response,
                      absl::FunctionRef<absl::Status(Call&)> method) {
    absl::Status known = wire::RequireKnownFields(request);
    if constexpr (requires { request.options(); }) known.Update(wire::RequireKnownFields(request.options()));
    return known.ok() ? AnswerOnce(context, request, RequestId(request), response, method) : ToGrpc(known);
  }

  // Has `method` fill in the response, unless the request repeats one that has its answer. A call that fails, or that
  // its caller has given up on, leaves no handle behind.
  grpc::Status AnswerOnce(const Context& context, const Message& request, std::string_view request_id,
                          Message& response, absl::FunctionRef<absl::Status(Call&)> method) {
    Call call(resources_, Owner(context), LivenessOf(context));
    const auto serve = [&] {
      EDDY_RETURN_IF_ERROR(method(call));
      EDDY_RETURN_IF_ERROR(CheckSize(response));
      if (call.changes_handles()) EDDY_RETURN_IF_ERROR(call.liveness()());
      call.Commit();
      return absl::OkStatus();
    };
    if (request_id.empty()) return ToGrpc(serve());
    bool served = false;
    const absl::StatusOr<std::string> answer = resources_.replays.Once(
        call.owner(), request_id, Fingerprint(request), call.liveness(), [&]() -> absl::StatusOr<std::string> {
          served = true;
          EDDY_RETURN_IF_ERROR(serve());
          return response.SerializeAsString();
        });
    if (answer.ok() && !served) response.ParseFromString(*answer);
    return ToGrpc(answer.status());
  }

  template <typename Request>
  grpc::Status Executed(const Context& context, const Request& request, const Send<v1::Event>& send,
                        v1::Results& results) {
    return Answer(context, request, results, [&](Call& call) { return Execute(call, request, send, results); });
  }

  template <typename Request>
  grpc::Status Streamed(const Context& context, const Request& request, grpc::ServerWriter<v1::Event>& writer) {
    v1::Event last;
    const grpc::Status status = Executed(context, request, SendTo(writer), *last.mutable_results());
    if (status.ok()) writer.WriteLast(last, {});
    return status;
  }

  Resources& resources_;
};

class RunningServer final : public GrpcServer {
 public:
  RunningServer(const std::string& address, Resources& resources) : service_(resources) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
    // Otherwise a second server could bind the same port, and get half of the connections.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCallThreads));
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    if (server_ != nullptr)
      server_->GetHealthCheckService()->SetServingStatus(v1::EddyService::service_full_name(), true);
  }

  bool started() const { return server_ != nullptr; }
  int port() const override { return port_; }

  void Stop(absl::Duration grace) override {
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + absl::ToChronoNanoseconds(grace));
  }

 private:
  Service service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const std::string& address, Resources& resources) {
  auto server = std::make_unique<RunningServer>(address, resources);
  if (server->started()) return server;
  return absl::UnavailableError(absl::StrCat("cannot listen on ", Printable(address),
                                             ": the port is in use, or the address is not this machine's"));
}

}  // namespace eddy::server
