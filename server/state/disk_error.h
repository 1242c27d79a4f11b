// What the system's errors mean to a caller.
#ifndef EDDY_SERVER_STATE_DISK_ERROR_H_
#define EDDY_SERVER_STATE_DISK_ERROR_H_

#include <cerrno>
#include <string_view>
#include <system_error>

#include "core/ir/error.h"

namespace eddy::server {

// For a call that has failed with `code`, as in "cannot write x".
inline absl::Status DiskError(std::string_view failure, int code = errno) {
  const bool is_full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  return Error(is_full ? Reason::kDiskFull : Reason::kDiskError, is_full ? "the state folder's disk is full: " : "",
               failure, ": ", std::generic_category().message(code));
}

}  // namespace eddy::server

#endif  // EDDY_SERVER_STATE_DISK_ERROR_H_
