// The log: one JSON object a line, on standard error.
#ifndef EDDY_SERVER_OPERATION_LOG_H_
#define EDDY_SERVER_OPERATION_LOG_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/base/log_severity.h"

namespace eddy::server {

// Sends all of the process's LOG statements there, its libraries' too. Call it once.
void StartLog(absl::LogSeverity least);

// A text may be anyone's: it is escaped and cut short.
using LogField = std::pair<std::string_view, std::variant<std::string_view, int64_t, double>>;

// Leaves out empty texts.
void Log(absl::LogSeverity severity, std::string_view message, std::initializer_list<LogField> fields);

}  // namespace eddy::server

#endif  // EDDY_SERVER_OPERATION_LOG_H_
