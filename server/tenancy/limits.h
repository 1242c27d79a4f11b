// What the whole server may use.
#ifndef EDDY_SERVER_TENANCY_LIMITS_H_
#define EDDY_SERVER_TENANCY_LIMITS_H_

#include <algorithm>
#include <cstdint>
#include <limits>

#include "absl/time/time.h"

namespace eddy::server {

inline constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

// The flags of these names say what each means.
struct Limits {
  int threads = 1;
  int64_t memory = kNoLimit, disk = kNoLimit, handles = kNoLimit, jobs = kNoLimit, calls = kNoLimit;
  absl::Duration lease = absl::InfiniteDuration(), run_time = absl::InfiniteDuration(),
                 load_time = absl::InfiniteDuration();

  // How many freed bytes a memory pool keeps for reuse.
  int64_t memory_cache() const { return std::min(memory / 8, int64_t{2} << 30); }
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_LIMITS_H_
