// What every gRPC method does round its own work.
#ifndef EDDY_SERVER_DISPATCHER_H_
#define EDDY_SERVER_DISPATCHER_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/wire/types.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/support/sync_stream.h"
#include "server/methods.h"

namespace eddy::server {

grpc::Status ToGrpc(const absl::Status& status);
absl::Status CheckSize(const google::protobuf::Message& response);

template <typename Response>
Send<Response> SendTo(grpc::ServerWriter<Response>& writer) {
  return [&writer](const Response& message) {
    EDDY_RETURN_IF_ERROR(CheckSize(message));
    return writer.Write(message) ? absl::OkStatus() : absl::CancelledError("the caller has closed the stream");
  };
}

template <typename Request>
std::string_view RequestId(const Request& request) {
  if constexpr (requires { request.options().request_id(); }) return request.options().request_id();
  if constexpr (requires { request.request_id(); }) return request.request_id();
  return {};
}

// Thread-safe, and cheap to copy.
class Dispatcher {
 public:
  using Context = grpc::ServerContext;
  using Method = absl::FunctionRef<absl::Status(Call&)>;

  Dispatcher(Resources& resources, Registry& registry) : resources_(resources), registry_(registry) {}

  // Has `method` fill in the response, unless the request repeats one that has its answer. A call that fails, or that
  // its caller has given up on, leaves no handle behind.
  template <typename Request>
  grpc::Status Answer(const Context& context, const Request& request, google::protobuf::Message& response,
                      Method method) const {
    const absl::Status known = CheckFields(request);
    return ToGrpc(known.ok() ? AnswerOnce(context, request, RequestId(request), response, method) : known);
  }

  // For a method that makes no handle, and whose answers are not kept here.
  template <typename Request>
  absl::Status Serve(const Context& context, const Request& request, Method method) const {
    EDDY_RETURN_IF_ERROR(CheckFields(request));
    Call call = NewCall(context);
    return method(call);
  }

 private:
  template <typename Request>
  static absl::Status CheckFields(const Request& request) {
    if constexpr (requires { request.options(); }) EDDY_RETURN_IF_ERROR(wire::RequireKnownFields(request.options()));
    return wire::RequireKnownFields(request);
  }

  Call NewCall(const Context& context) const;
  absl::Status AnswerOnce(const Context& context, const google::protobuf::Message& request, std::string_view request_id,
                          google::protobuf::Message& response, Method method) const;

  Resources& resources_;
  Registry& registry_;
};

// Within a service that has a `dispatcher_`.
#define EDDY_UNARY(Method, Request, Response)                                                                      \
  grpc::Status Method(grpc::ServerContext* context, const v1::Request* request, v1::Response* response) override { \
    return dispatcher_.Answer(*context, *request, *response,                                                       \
                              [&](Call& call) { return server::Method(call, *request, *response); });              \
  }
#define EDDY_STREAM(Method)                                                                                        \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request,                            \
                      grpc::ServerWriter<v1::Method##Response>* writer) override {                                 \
    return ToGrpc(dispatcher_.Serve(*context, *request,                                                            \
                                    [&](Call& call) { return server::Method(call, *request, SendTo(*writer)); })); \
  }

}  // namespace eddy::server

#endif  // EDDY_SERVER_DISPATCHER_H_
