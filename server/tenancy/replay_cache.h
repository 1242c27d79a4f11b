// The answers to one tenant's recent requests, so that a repeat has no second effect.
#ifndef EDDY_SERVER_TENANCY_REPLAY_CACHE_H_
#define EDDY_SERVER_TENANCY_REPLAY_CACHE_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/tenancy/scheduler.h"

namespace eddy::server {

absl::Status CheckRequestId(std::string_view request_id);

// Thread-safe. An answer is kept for `window`, or until newer ones fill its capacity.
class ReplayCache {
 public:
  using Clock = std::chrono::steady_clock;

  explicit ReplayCache(Clock::duration window) : window_(window) {}

  // In bytes. At first there is none.
  void SetCapacity(int64_t capacity);

  // Returns what `answer` gave for this request id, calling it only if none is kept. While the first request is under
  // way a repeat waits for it. A failure has had no effect, so it is not kept. `fingerprint` stands for the request's
  // content, which must be the same in a repeat.
  absl::StatusOr<std::string> Once(std::string_view request_id, uint64_t fingerprint, const Liveness& liveness,
                                   absl::FunctionRef<absl::StatusOr<std::string>()> answer);

  void Expire(Clock::time_point now);

 private:
  struct Entry {
    uint64_t fingerprint;
    std::optional<std::string> answer;
  };
  struct Kept {
    std::string request_id;
    int64_t bytes;
    Clock::time_point expiry;
  };

  void DropOldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Clock::duration window_;
  absl::Mutex mutex_;
  absl::CondVar settled_;
  absl::flat_hash_map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::deque<Kept> kept_ ABSL_GUARDED_BY(mutex_);
  int64_t capacity_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_REPLAY_CACHE_H_
