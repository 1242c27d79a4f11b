// Which step a contribution joins, and who may compute one.
#ifndef EDDY_SERVER_JOBS_ROUNDS_H_
#define EDDY_SERVER_JOBS_ROUNDS_H_

#include <deque>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "core/training/trainer.h"

namespace eddy::server {

struct RoundPolicy {
  int quorum = 1;
  absl::Duration timeout = absl::InfiniteDuration();
  int max_staleness = 0;
};

// There is one open round, after any that are closed and wait for their steps. Not thread-safe.
//
// No more contributions compute at once than could be accepted without being stale, so that little work is wasted. The
// others wait in line, but not once the time-out has passed without a step. One that has been overtaken has the
// others wait for it.
class Rounds {
 public:
  struct Round {
    training::Tally tally;
    // Those that accumulate, and are not yet in the tally.
    std::vector<training::Contribution> unsummed;
    // The others, with their request ids.
    std::vector<std::pair<std::string, training::Contribution>> held;
    // Its entries in the ledger.
    int64_t entries = 0;
    bool is_closed = false;
  };

  struct Place {
    bool accumulates;
    // When it began to wait, or was seated.
    absl::Time since;
    bool is_seated = false;
    // The steps that were done when it was seated.
    int64_t step = 0;
    bool was_overtaken = false;
  };
  using Ticket = std::list<Place>::iterator;

  Rounds(RoundPolicy policy, int64_t steps_done) : policy_(policy), steps_done_(steps_done) {}

  // The step that the open round will be.
  int64_t open_step() const { return steps_done_ + std::ssize(rounds_); }
  bool is_open_round_empty() const { return rounds_.back().entries == 0; }
  // Whether a gradient for the weights after so many steps is too old for the open round.
  bool IsStale(int64_t step) const { return open_step() - 1 - step > policy_.max_staleness; }

  Ticket Join(bool accumulates, absl::Time now) { return line_.insert(line_.end(), {accumulates, now}); }
  bool TrySeat(Ticket ticket, absl::Time now);
  // For one that has to compute again. It keeps its place.
  void Rejoin(Ticket ticket, absl::Time now) {
    *ticket = {.accumulates = ticket->accumulates, .since = now, .was_overtaken = true};
  }
  void Leave(Ticket ticket) { line_.erase(ticket); }

  void Accept(bool accumulates, std::string request_id, training::Contribution contribution, absl::Time now);
  void Close();
  // On request, which is an entry of the round's.
  void CloseNow();
  // When the open round is to end.
  absl::Time deadline() const;
  void CloseIfLate(absl::Time now);
  // For the round of this step, which may be yet to open, as if it had its first contribution now.
  void BeginTimeout(int64_t step, absl::Time now);

  Round& oldest() { return rounds_.front(); }
  bool has_work() const { return rounds_.front().is_closed || !rounds_.front().unsummed.empty(); }
  // The oldest round's step is done.
  void Advance(absl::Time now);
  // Drops all that is accepted.
  void Clear();

 private:
  bool HasRoomFor(Ticket ticket, absl::Time now) const;

  const RoundPolicy policy_;
  int64_t steps_done_;
  std::deque<Round> rounds_{1};
  // By step, for the rounds that are not closed.
  std::map<int64_t, absl::Time> deadlines_;
  absl::Time last_step_time_ = absl::InfinitePast();
  std::list<Place> line_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_ROUNDS_H_
