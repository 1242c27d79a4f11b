// Errors that input can cause. Each has a reason, which fixes its status code and reaches clients in an ErrorInfo.
#ifndef EDDY_CORE_IR_ERROR_H_
#define EDDY_CORE_IR_ERROR_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace eddy {

enum class Reason {
  kInvalidProgram,
  kInvalidInput,
  kShapeMismatch,
  kSizeOverflow,
  kIndexOutOfRange,
  kArithmetic,
  kCheckFailed,
  kNotFinite,
  kStaleHandle,
  kMemoryLimit,
  kMemoryBudget,
  kLimitExceeded,
  kRequestIdReused,
  kUnknownField,
  kNoSuchName,
  kNameTaken,
  kJobState,
  kStaleContribution,
  kContributionsLost,
  kNoStateFolder,
  kDiskFull,
  kDiskError,
  kDamagedState,
  kUnauthenticated,
  kPermissionDenied,
  kQuotaExceeded,
  kTimeLimit,
  kShuttingDown,
  kNotLeader,
  kGroupBroken,
};

// Facts about an error are payloads under this prefix: "reason", "op", "file" and "line".
inline constexpr std::string_view kFactPrefix = "eddy/";

absl::Status MakeError(Reason reason, std::string_view message);

template <typename... Parts>
absl::Status Error(Reason reason, const Parts&... parts) {
  return MakeError(reason, absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status InvalidProgram(const Parts&... parts) {
  return Error(Reason::kInvalidProgram, parts...);
}

// Puts "context: " before an error's message, and keeps its code and facts.
absl::Status WithContext(const absl::Status& status, std::string_view context);

// A user's text, made fit for a message: control characters and bad UTF-8 are escaped, and it is cut to `limit` bytes.
std::string Printable(std::string_view text, size_t limit = 200);

// The same between single quotes.
std::string Quoted(std::string_view text);

bool IsUtf8(std::string_view text);

}  // namespace eddy

#define EDDY_RETURN_IF_ERROR(...)                                                                            \
  do {                                                                                                       \
    if (absl::Status eddy_status = (__VA_ARGS__); ABSL_PREDICT_FALSE(!eddy_status.ok())) return eddy_status; \
  } while (false)

#define EDDY_JOIN_TOKENS(a, b) a##b
#define EDDY_JOIN(a, b) EDDY_JOIN_TOKENS(a, b)
#define EDDY_ASSIGN_OR_RETURN_THROUGH(holder, target, ...)                 \
  auto holder = (__VA_ARGS__);                                             \
  if (ABSL_PREDICT_FALSE(!holder.ok())) return std::move(holder).status(); \
  target = *std::move(holder)
#define EDDY_ASSIGN_OR_RETURN(target, ...) \
  EDDY_ASSIGN_OR_RETURN_THROUGH(EDDY_JOIN(eddy_result, __LINE__), target, __VA_ARGS__)

#endif  // EDDY_CORE_IR_ERROR_H_
