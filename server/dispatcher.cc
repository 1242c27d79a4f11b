#include "server/dispatcher.h"

#include <chrono>

#include "server/messages.h"

namespace eddy::server {
namespace {

using Context = Dispatcher::Context;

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

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  const google::rpc::Status rich = EncodeStatus(status);
  return {static_cast<grpc::StatusCode>(rich.code()), rich.message(), rich.SerializeAsString()};
}

absl::Status CheckSize(const google::protobuf::Message& response) {
  if (static_cast<int64_t>(response.ByteSizeLong()) <= kMaxResponseBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the response would pass the limit of ", kMaxResponseBytes,
               " bytes; use fewer inputs and outputs, or shorter names");
}

Call Dispatcher::NewCall(const Context& context) const {
  return {resources_, registry_, Owner(context), LivenessOf(context)};
}

absl::Status Dispatcher::AnswerOnce(const Context& context, const google::protobuf::Message& request,
                                    std::string_view request_id, google::protobuf::Message& response,
                                    Method method) const {
  Call call = NewCall(context);
  const auto serve = [&] {
    EDDY_RETURN_IF_ERROR(method(call));
    EDDY_RETURN_IF_ERROR(CheckSize(response));
    if (call.changes_handles()) EDDY_RETURN_IF_ERROR(call.liveness()());
    call.Commit();
    return absl::OkStatus();
  };
  if (request_id.empty()) return serve();
  bool served = false;
  const absl::StatusOr<std::string> answer = resources_.replays.Once(
      call.owner(), request_id, Fingerprint(request), call.liveness(), [&]() -> absl::StatusOr<std::string> {
        served = true;
        EDDY_RETURN_IF_ERROR(serve());
        return response.SerializeAsString();
      });
  if (answer.ok() && !served) response.ParseFromString(*answer);
  return answer.status();
}

}  // namespace eddy::server
