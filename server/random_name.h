// Names that nobody can guess.
#ifndef EDDY_SERVER_RANDOM_NAME_H_
#define EDDY_SERVER_RANDOM_NAME_H_

#include <sys/random.h>

#include <cerrno>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"

namespace eddy::server {

inline constexpr size_t kRandomNameLength = 32;

// In hexadecimal digits.
inline absl::StatusOr<std::string> RandomName() {
  char random[kRandomNameLength / 2];
  if (getrandom(random, sizeof(random), 0) != sizeof(random))
    return absl::ErrnoToStatus(errno, "cannot make a random name");
  return absl::BytesToHexString(std::string_view(random, sizeof(random)));
}

}  // namespace eddy::server

#endif  // EDDY_SERVER_RANDOM_NAME_H_
