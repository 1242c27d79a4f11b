// A job's latest events. Watchers read them at their own pace, so none can hold up the job.
#ifndef EDDY_SERVER_JOBS_EVENT_LOG_H_
#define EDDY_SERVER_JOBS_EVENT_LOG_H_

#include "absl/time/time.h"
#include "eddy/v1/training.pb.h"
#include "server/jobs/journal.h"

namespace eddy::server {

// Cursors count up from the time in microseconds at which the job was created or restored, so those of events that a
// crash has lost do not come again. Not thread-safe.
class EventLog {
 public:
  EventLog(kernels::Account& account, size_t capacity, int64_t first_cursor)
      : journal_(account),
        capacity_(capacity),
        first_cursor_(first_cursor),
        cursor_(first_cursor - 1),
        start_(first_cursor) {}

  // `cursor` is that of the last event to keep.
  void Restore(const std::vector<StateFolder::Entry>& entries, int64_t cursor);
  // It sets the event's cursor and time. Short of memory, it keeps fewer events.
  void Add(v1::JobEvent event);

  int64_t first_cursor() const { return first_cursor_; }
  // That of the first event since the job was created or restored.
  int64_t start() const { return start_; }
  // That of the latest event.
  int64_t cursor() const { return cursor_; }
  // That of the oldest that is kept, or of the next.
  int64_t oldest() const { return journal_.entries().empty() ? cursor_ + 1 : journal_.entries().front().position; }
  const Journal& journal() const { return journal_; }

  // One message's worth of the events after a cursor, with a gap first if some are no longer kept.
  v1::WatchJobResponse Read(int64_t after) const;

 private:
  void Keep(int64_t cursor, const std::string& bytes);

  Journal journal_;
  const size_t capacity_;
  const int64_t first_cursor_;
  int64_t cursor_, start_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_EVENT_LOG_H_
