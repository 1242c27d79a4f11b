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
  int threads = 0;
  int64_t memory = 0, disk = 0, handles = 0, jobs = 0, calls = 0;
  absl::Duration lease, run_time, load_time;

  // How many freed bytes a memory pool keeps for reuse.
  int64_t memory_cache() const { return std::min(memory / 8, int64_t{2} << 30); }
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_LIMITS_H_
