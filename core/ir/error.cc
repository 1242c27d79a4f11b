#include "core/ir/error.h"

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"

namespace eddy {
namespace {

std::pair<absl::StatusCode, std::string_view> CodeAndName(Reason reason) {
  using Code = absl::StatusCode;
  switch (reason) {
    case Reason::kInvalidProgram:
      return {Code::kInvalidArgument, "INVALID_PROGRAM"};
    case Reason::kInvalidInput:
      return {Code::kInvalidArgument, "INVALID_INPUT"};
    case Reason::kShapeMismatch:
      return {Code::kInvalidArgument, "SHAPE_MISMATCH"};
    case Reason::kSizeOverflow:
      return {Code::kInvalidArgument, "SIZE_OVERFLOW"};
    case Reason::kIndexOutOfRange:
      return {Code::kOutOfRange, "INDEX_OUT_OF_RANGE"};
    case Reason::kArithmetic:
      return {Code::kInvalidArgument, "ARITHMETIC"};
    case Reason::kCheckFailed:
      return {Code::kFailedPrecondition, "CHECK_FAILED"};
    case Reason::kNotFinite:
      return {Code::kInvalidArgument, "NOT_FINITE"};
    case Reason::kStaleHandle:
      return {Code::kNotFound, "STALE_HANDLE"};
    case Reason::kMemoryLimit:
      return {Code::kResourceExhausted, "MEMORY_LIMIT"};
    case Reason::kMemoryBudget:
      return {Code::kResourceExhausted, "MEMORY_BUDGET"};
    case Reason::kLimitExceeded:
      return {Code::kInvalidArgument, "LIMIT_EXCEEDED"};
    case Reason::kUnknownField:
      return {Code::kUnimplemented, "UNKNOWN_FIELD"};
    case Reason::kRequestIdReused:
      return {Code::kAlreadyExists, "REQUEST_ID_REUSED"};
    case Reason::kNoSuchName:
      return {Code::kNotFound, "NO_SUCH_NAME"};
    case Reason::kNameTaken:
      return {Code::kAlreadyExists, "NAME_TAKEN"};
    case Reason::kJobState:
      return {Code::kFailedPrecondition, "JOB_STATE"};
    case Reason::kStaleContribution:
      return {Code::kAborted, "STALE_CONTRIBUTION"};
    case Reason::kContributionsLost:
      return {Code::kAborted, "CONTRIBUTIONS_LOST"};
    case Reason::kNoStateFolder:
      return {Code::kFailedPrecondition, "NO_STATE_FOLDER"};
    case Reason::kDiskFull:
      return {Code::kResourceExhausted, "DISK_FULL"};
    case Reason::kDiskError:
      return {Code::kInternal, "DISK_ERROR"};
    case Reason::kDamagedState:
      return {Code::kDataLoss, "DAMAGED_STATE"};
    case Reason::kUnauthenticated:
      return {Code::kUnauthenticated, "UNAUTHENTICATED"};
    case Reason::kPermissionDenied:
      return {Code::kPermissionDenied, "PERMISSION_DENIED"};
    case Reason::kQuotaExceeded:
      return {Code::kResourceExhausted, "QUOTA_EXCEEDED"};
    case Reason::kTimeLimit:
      return {Code::kResourceExhausted, "TIME_LIMIT"};
    case Reason::kShuttingDown:
      return {Code::kUnavailable, "SHUTTING_DOWN"};
    case Reason::kNotLeader:
      return {Code::kFailedPrecondition, "NOT_LEADER"};
    case Reason::kGroupBroken:
      return {Code::kUnavailable, "GROUP_BROKEN"};
  }
}

// The length of the UTF-8 character at the start of `text`, or 0 if there is none.
size_t CharacterLength(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned char lead = byte(0);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
  if (length == 0 || length > text.size()) return 0;
  // The second byte's range rules out overlong forms, surrogates and code points past U+10FFFF.
  const unsigned char low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const unsigned char high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < low || byte(1) > high) return 0;
  for (size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return length;
}

}  // namespace

absl::Status MakeError(Reason reason, std::string_view message) {
  const auto [code, name] = CodeAndName(reason);
  absl::Status status(code, message);
  status.SetPayload(absl::StrCat(kFactPrefix, "reason"), absl::Cord(name));
  return status;
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  absl::Status result(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload([&](std::string_view key, const absl::Cord& value) { result.SetPayload(key, value); });
  return result;
}

std::string Printable(std::string_view text, size_t limit) {
  std::string result;
  while (!text.empty() && result.size() < limit) {
    const size_t length = CharacterLength(text);
    const std::string_view character = text.substr(0, length == 0 ? 1 : length);
    const bool plain = length > 1 || (length == 1 && text[0] >= ' ' && text[0] != '\x7f');
    absl::StrAppend(&result, plain ? std::string(character) : absl::CHexEscape(character));
    text.remove_prefix(character.size());
  }
  return text.empty() ? result : result + "...";
}

std::string Quoted(std::string_view text) { return absl::StrCat("'", Printable(text), "'"); }

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

}  // namespace eddy
