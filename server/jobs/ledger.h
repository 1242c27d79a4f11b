// The contributions that a job has accepted, so that a repeat has no second effect.
#ifndef EDDY_SERVER_JOBS_LEDGER_H_
#define EDDY_SERVER_JOBS_LEDGER_H_

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "eddy/v1/training.pb.h"
#include "server/jobs/journal.h"

namespace eddy::server {

// They are numbered from 1, in the order of their acceptance. Not thread-safe.
class Ledger {
 public:
  // How many it remembers.
  static constexpr int64_t kWindow = 1 << 16;

  explicit Ledger(kernels::Account& account) : journal_(account) {}

  // The last entry that there was has the number `count`.
  absl::Status Restore(const std::vector<StateFolder::Entry>& entries, int64_t count);
  absl::Status Add(const v1::Contribution& contribution);
  // Adding another ledger's entries after the first so many, in two parts, of which the second cannot fail.
  absl::StatusOr<Journal::Entries> Prepare(const std::vector<std::string>& entries) const;
  void Insert(int64_t count, Journal::Entries entries);
  // Forgets those after the first so many.
  void CutBack(int64_t count) { TakeAfter(count); }

  std::optional<v1::Contribution> Find(std::string_view request_id) const;
  // Whether it is not here, although it is too recent to have been forgotten.
  bool Lacks(const v1::Contribution& contribution) const;
  std::optional<v1::Contribution> LastWithPrefix(std::string_view prefix) const;
  const Journal& journal() const { return journal_; }

 private:
  absl::StatusOr<Journal::Entry> NewEntry(const v1::Contribution& contribution) const;
  // Another ledger's entry does not take an id from one of its own.
  void Append(Journal::Entry entry, bool is_own = true);
  void Forget(const Journal::Entry& entry);
  Journal::Entries TakeAfter(int64_t count);

  Journal journal_;
  int64_t count_ = 0;
  absl::flat_hash_map<std::string, int64_t> by_id_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_LEDGER_H_
