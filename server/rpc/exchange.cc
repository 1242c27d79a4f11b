#include "server/rpc/exchange.h"

#include "server/messages.h"

namespace eddy::server {

void Exchange::NoteRequestId(std::string_view request_id) {
  if (!request_id.empty() && CheckRequestId(request_id).ok()) request_id_ = request_id;
}

absl::Status Exchange::AnswerOnce(const google::protobuf::Message& request, std::string_view request_id,
                                  google::protobuf::Message& response, Action action) {
  Call call = NewCall();
  const auto serve = [&] {
    EDDY_RETURN_IF_ERROR(action(call));
    EDDY_RETURN_IF_ERROR(stream_.Prepare(response));
    if (call.changes_handles()) EDDY_RETURN_IF_ERROR(liveness_());
    call.Commit();
    return absl::OkStatus();
  };
  if (request_id.empty()) return serve();
  uint64_t fingerprint = 0;
  {
    MessageCharge copy;
    EDDY_RETURN_IF_ERROR(copy.Cover(caller_.tenant, static_cast<int64_t>(request.ByteSizeLong())));
    fingerprint = Fingerprint(request);
  }
  bool served = false;
  const absl::StatusOr<std::string> answer =
      caller_.tenant.replays.Once(request_id, fingerprint, liveness_, [&]() -> absl::StatusOr<std::string> {
        served = true;
        EDDY_RETURN_IF_ERROR(serve());
        return response.SerializeAsString();
      });
  if (answer.ok() && !served) response.ParseFromString(*answer);
  return answer.status();
}

}  // namespace eddy::server
