// A call's line in the log.
#ifndef EDDY_SERVER_OPERATION_CALL_LOG_H_
#define EDDY_SERVER_OPERATION_CALL_LOG_H_

#include "server/operation/call_record.h"

namespace eddy::server {

// Those that fail through a fault of the server's are logged in any case.
enum class LoggedCalls { kNone, kFailed, kAll };

void LogCall(const CallRecord& call, LoggedCalls logged);

}  // namespace eddy::server

#endif  // EDDY_SERVER_OPERATION_CALL_LOG_H_
