#include "server/operation/call_log.h"

#include "absl/strings/cord.h"
#include "core/ir/error.h"
#include "server/operation/log.h"

namespace eddy::server {

void LogCall(const CallRecord& call, LoggedCalls logged) {
  const absl::Status& status = call.status;
  const bool is_our_fault = absl::IsInternal(status) || absl::IsDataLoss(status) || absl::IsUnknown(status);
  if (!is_our_fault && (logged == LoggedCalls::kNone || (logged == LoggedCalls::kFailed && status.ok()))) return;
  const bool is_refusal =
      absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) || absl::IsResourceExhausted(status);
  Log(is_our_fault ? absl::LogSeverity::kError
      : is_refusal ? absl::LogSeverity::kWarning
                   : absl::LogSeverity::kInfo,
      "call",
      {{"method", call.method},
       {"tenant", call.tenant},
       {"peer", call.peer()},
       {"request_id", call.request_id},
       {"code", absl::StatusCodeToString(status.code())},
       {"reason", std::string(status.GetPayload(absl::StrCat(kFactPrefix, "reason")).value_or(absl::Cord()))},
       {"error", status.message()},
       {"seconds", absl::ToDoubleSeconds(call.time)}});
}

}  // namespace eddy::server
