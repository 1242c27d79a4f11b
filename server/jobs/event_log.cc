#include "server/jobs/event_log.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "server/messages.h"

namespace eddy::server {

void EventLog::Restore(const std::vector<StateFolder::Entry>& entries, int64_t cursor) {
  for (const StateFolder::Entry& entry : entries) {
    if (entry.position <= cursor) Keep(entry.position, entry.bytes);
  }
  cursor_ = cursor;
  start_ = std::max(cursor + 1, absl::ToUnixMicros(absl::Now()));
}

void EventLog::Add(v1::JobEvent event) {
  event.set_cursor(cursor_ = std::max(cursor_ + 1, start_));
  *event.mutable_time() = EncodeTime(absl::Now());
  Keep(cursor_, event.SerializeAsString());
}

void EventLog::Keep(int64_t cursor, const std::string& bytes) {
  if (journal_.entries().size() == capacity_) journal_.DropOldest();
  while (!journal_.Append(cursor, bytes).ok() && !journal_.entries().empty()) journal_.DropOldest();
}

v1::WatchJobResponse EventLog::Read(int64_t after) const {
  constexpr size_t kPageBytes = 64 << 10;
  v1::WatchJobResponse page;
  const bool has_gap = std::max(after, first_cursor_ - 1) < oldest() - 1;
  if (has_gap) {
    page.add_events()->mutable_gap();
    page.mutable_events(0)->set_cursor(oldest() - 1);
    *page.mutable_events(0)->mutable_time() = EncodeTime(absl::Now());
  }
  size_t bytes = 0;
  for (auto each = journal_.After(after); each != journal_.entries().end() && bytes < kPageBytes; ++each) {
    v1::JobEvent& event = *page.add_events();
    if (!event.ParseFromString(each->bytes)) event.mutable_gap();
    event.set_cursor(each->position);
    bytes += each->bytes.size();
  }
  if (has_gap && page.events_size() > 1) page.mutable_events(0)->set_step(page.events(1).step());
  return page;
}

}  // namespace eddy::server
