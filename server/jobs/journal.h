// The latest entries of a log.
#ifndef EDDY_SERVER_JOBS_JOURNAL_H_
#define EDDY_SERVER_JOBS_JOURNAL_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "kernels/account.h"
#include "server/state/state_folder.h"

namespace eddy::server {

// Their positions rise, and their memory is charged. Not thread-safe.
class Journal {
 public:
  struct Entry : StateFolder::Entry {
    kernels::Reservation reservation;
  };
  using Entries = std::deque<Entry>;

  explicit Journal(kernels::Account& account) : account_(account) {}

  const Entries& entries() const { return entries_; }
  Entries::const_iterator After(int64_t position) const {
    return std::ranges::upper_bound(entries_, position, {}, &Entry::position);
  }
  // From after `position` up to and with `last`.
  std::vector<StateFolder::Entry> Copy(int64_t position, int64_t last) const {
    return position < last ? std::vector<StateFolder::Entry>(After(position), After(last))
                           : std::vector<StateFolder::Entry>();
  }

  // `more_bytes` are charged with it.
  absl::StatusOr<Entry> NewEntry(int64_t position, const std::string& bytes, size_t more_bytes = 0) const {
    EDDY_ASSIGN_OR_RETURN(kernels::Reservation reservation,
                          kernels::Reservation::Make(account_, sizeof(Entry) + bytes.size() + more_bytes));
    return Entry{{position, bytes}, std::move(reservation)};
  }
  void Append(Entry entry) { entries_.push_back(std::move(entry)); }
  absl::Status Append(int64_t position, const std::string& bytes) {
    EDDY_ASSIGN_OR_RETURN(Entry entry, NewEntry(position, bytes));
    Append(std::move(entry));
    return absl::OkStatus();
  }
  Entry TakeNewest() {
    Entry newest = std::move(entries_.back());
    entries_.pop_back();
    return newest;
  }
  void DropOldest() { entries_.pop_front(); }

 private:
  kernels::Account& account_;
  Entries entries_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_JOURNAL_H_
