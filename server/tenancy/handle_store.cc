#include "server/tenancy/handle_store.h"

#include <algorithm>

#include "server/random_name.h"

namespace eddy::server {

// Entries are destroyed outside the lock throughout, because freeing a long tape takes time.

absl::StatusOr<std::string> HandleStore::Add(Stored stored) {
  EDDY_ASSIGN_OR_RETURN(Quota::Claim claim, quota_.Take());
  EDDY_ASSIGN_OR_RETURN(std::string handle, RandomName());

  size_t bytes = sizeof(Entry) + sizeof(Entries::value_type) + handle.size();
  if (const auto* saved = std::get_if<StoredState>(&stored)) {
    bytes += (saved->state->values.size() + saved->state->outputs.size()) * sizeof(runtime::Value);
  } else if (const auto* snapshot = std::get_if<StoredSnapshot>(&stored)) {
    bytes += snapshot->weights->values.size() * sizeof(runtime::Value);
  }
  EDDY_ASSIGN_OR_RETURN(kernels::Reservation reservation,
                        kernels::Reservation::Make(account_, static_cast<int64_t>(bytes)));
  auto entry =
      std::make_unique<Entry>(std::move(claim), std::move(stored), std::move(reservation), 0, Clock::now() + lease_);
  absl::MutexLock lock(mutex_);
  entry->serial = ++last_serial_;
  entries_.emplace(handle, std::move(entry));
  return handle;
}

std::optional<Stored> HandleStore::Touch(std::string_view handle) {
  absl::MutexLock lock(mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return std::nullopt;
  found->second->expiry = Clock::now() + lease_;
  return found->second->stored;
}

void HandleStore::Release(std::string_view handle) {
  std::unique_ptr<Entry> released;
  absl::MutexLock lock(mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return;
  released = std::move(found->second);
  entries_.erase(found);
}

void HandleStore::Expire(Clock::time_point now) {
  std::vector<std::unique_ptr<Entry>> expired;
  absl::MutexLock lock(mutex_);
  absl::erase_if(entries_, [&](Entries::value_type& item) {
    if (item.second->expiry <= now) expired.push_back(std::move(item.second));
    return item.second == nullptr;
  });
}

std::vector<HandleStore::Listed> HandleStore::ListPrograms(int64_t after, size_t limit) {
  std::vector<Listed> listed;
  {
    absl::MutexLock lock(mutex_);
    for (const auto& [handle, entry] : entries_) {
      const auto* program = std::get_if<StoredProgram>(&entry->stored);
      if (program != nullptr && entry->serial > after) listed.push_back({entry->serial, handle, *program});
    }
  }
  std::ranges::sort(listed, {}, &Listed::serial);
  listed.resize(std::min(limit, listed.size()));
  return listed;
}

}  // namespace eddy::server
