// What every method does round its own work, for a caller who has been admitted.
#ifndef EDDY_SERVER_RPC_EXCHANGE_H_
#define EDDY_SERVER_RPC_EXCHANGE_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/wire/types.h"
#include "server/call.h"
#include "server/rpc/message_stream.h"

namespace eddy::server {

template <typename Request>
struct Received {
  MessageCharge charge;
  Request message;
};

// Used by one thread. It should live until the call's status has been sent.
class Exchange {
 public:
  using Action = absl::FunctionRef<absl::Status(Call&)>;

  Exchange(Wire& wire, Resources& resources, Registry& registry, const Identity& caller, v1::Role guest_role,
           Liveness liveness)
      : resources_(resources),
        registry_(registry),
        caller_(caller),
        guest_role_(guest_role),
        liveness_(std::move(liveness)),
        stream_(wire, resources, caller.tenant, liveness_) {}

  MessageStream& stream() { return stream_; }
  // That of the latest request that had one.
  const std::string& request_id() const { return request_id_; }

  // Null at the end. It lasts until `place` is used again.
  template <typename Request>
  absl::StatusOr<const Request*> Next(std::optional<Received<Request>>& place) {
    Received<Request>& received = place.emplace();
    EDDY_ASSIGN_OR_RETURN(const bool is_there, stream_.Read(received.message, received.charge));
    if (!is_there) return nullptr;
    NoteRequestId(RequestId(received.message));
    return &received.message;
  }

  // The request that every call has.
  template <typename Request>
  absl::StatusOr<const Request*> First(std::optional<Received<Request>>& place) {
    EDDY_ASSIGN_OR_RETURN(const Request* request, Next(place));
    if (request == nullptr) return Error(Reason::kInvalidInput, "the call has no request");
    return request;
  }

  // Has `action` fill in the response, unless the request repeats one that has its answer. A call that fails, or that
  // its caller has given up on, leaves no handle behind.
  template <typename Request>
  absl::Status Answer(const Request& request, google::protobuf::Message& response, Action action) {
    EDDY_RETURN_IF_ERROR(CheckFields(request));
    return AnswerOnce(request, RequestId(request), response, action);
  }

  // For an action that makes no handle, and whose answers are not kept here.
  template <typename Request>
  absl::Status Serve(const Request& request, Action action) {
    EDDY_RETURN_IF_ERROR(CheckFields(request));
    Call call = NewCall();
    return action(call);
  }

 private:
  template <typename Request>
  static std::string_view RequestId(const Request& request) {
    if constexpr (requires { request.options().request_id(); }) return request.options().request_id();
    if constexpr (requires { request.request_id(); }) return request.request_id();
    return {};
  }

  template <typename Request>
  static absl::Status CheckFields(const Request& request) {
    if constexpr (requires { request.options(); }) EDDY_RETURN_IF_ERROR(wire::RequireKnownFields(request.options()));
    return wire::RequireKnownFields(request);
  }

  Call NewCall() const { return {resources_, registry_, caller_, guest_role_, liveness_}; }
  void NoteRequestId(std::string_view request_id);
  absl::Status AnswerOnce(const google::protobuf::Message& request, std::string_view request_id,
                          google::protobuf::Message& response, Action action);

  Resources& resources_;
  Registry& registry_;
  const Identity& caller_;
  const v1::Role guest_role_;
  const Liveness liveness_;
  MessageStream stream_;
  std::string request_id_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_EXCHANGE_H_
