#include "server/jobs/rounds.h"

namespace eddy::server {

bool Rounds::TrySeat(Ticket ticket, absl::Time now) {
  // Each holds a whole gradient.
  constexpr size_t kMostUnsummed = 2;
  const Round& open = rounds_.back();
  const int64_t closed = std::ssize(rounds_) - 1;
  ticket->is_seated = false;
  if (closed > policy_.max_staleness) return false;
  if (ticket->accumulates) {
    if (open.unsummed.size() >= kMostUnsummed) return false;
  } else {
    int64_t free = (policy_.max_staleness + 1 - closed) * policy_.quorum - std::ssize(open.held);
    bool is_ahead = true;
    for (auto other = line_.begin(); other != line_.end() && free > 0; ++other) {
      is_ahead &= other != ticket;
      if (other->accumulates) continue;
      free -= other->is_seated ? now - other->since < policy_.timeout && !IsStale(other->step) : is_ahead;
    }
    if (free <= 0) return false;
  }
  *ticket = {ticket->accumulates, true, now, steps_done_};
  return true;
}

void Rounds::Accept(bool accumulates, std::string request_id, training::Contribution contribution, absl::Time now) {
  Round& open = rounds_.back();
  ++open.entries;
  if (accumulates) return open.unsummed.push_back(std::move(contribution));
  if (open.held.empty()) deadline_ = now + policy_.timeout;
  open.held.emplace_back(std::move(request_id), std::move(contribution));
  if (std::ssize(open.held) >= policy_.quorum) Close();
}

void Rounds::CloseNow() {
  ++rounds_.back().entries;
  Close();
}

void Rounds::CloseIfLate(absl::Time now) {
  if (now >= deadline_) Close();
}

void Rounds::Close() {
  rounds_.back().is_closed = true;
  rounds_.emplace_back();
  deadline_ = absl::InfiniteFuture();
}

void Rounds::Advance() {
  ++steps_done_;
  if (rounds_.front().is_closed) rounds_.pop_front();
}

void Rounds::Clear() {
  rounds_.assign(1, {});
  deadline_ = absl::InfiniteFuture();
}

}  // namespace eddy::server
