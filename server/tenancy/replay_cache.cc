#include "server/tenancy/replay_cache.h"

#include "core/ir/error.h"

namespace eddy::server {

absl::Status CheckRequestId(std::string_view request_id) {
  constexpr size_t kLongestId = 128;
  if (request_id.size() <= kLongestId) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "a request id may have at most ", kLongestId, " bytes");
}

absl::StatusOr<std::string> ReplayCache::Once(std::string_view request_id, uint64_t fingerprint,
                                              const Liveness& liveness,
                                              absl::FunctionRef<absl::StatusOr<std::string>()> answer) {
  EDDY_RETURN_IF_ERROR(CheckRequestId(request_id));
  {
    absl::MutexLock lock(mutex_);
    while (true) {
      const auto [entry, first] = entries_.try_emplace(request_id, Entry{fingerprint});
      if (first) break;
      if (entry->second.fingerprint != fingerprint) {
        return Error(Reason::kRequestIdReused, "the request id ", Quoted(request_id), " was used for another request");
      }
      if (entry->second.answer.has_value()) return *entry->second.answer;
      EDDY_RETURN_IF_ERROR(liveness());
      settled_.WaitWithTimeout(&mutex_, absl::Milliseconds(20));
    }
  }

  absl::StatusOr<std::string> result = answer();
  absl::MutexLock lock(mutex_);
  settled_.SignalAll();
  if (!result.ok()) {
    entries_.erase(request_id);
    return result;
  }
  entries_.at(request_id).answer = *result;
  const auto bytes = static_cast<int64_t>(result->size() + 2 * (sizeof(Kept) + request_id.size()));
  kept_.push_back({std::string(request_id), bytes, Clock::now() + window_});
  for (bytes_ += bytes; bytes_ > capacity_;) DropOldest();
  return result;
}

void ReplayCache::SetCapacity(int64_t capacity) {
  absl::MutexLock lock(mutex_);
  for (capacity_ = capacity; bytes_ > capacity_;) DropOldest();
}

void ReplayCache::Expire(Clock::time_point now) {
  absl::MutexLock lock(mutex_);
  while (!kept_.empty() && kept_.front().expiry <= now) DropOldest();
}

void ReplayCache::DropOldest() {
  entries_.erase(kept_.front().request_id);
  bytes_ -= kept_.front().bytes;
  kept_.pop_front();
}

}  // namespace eddy::server
