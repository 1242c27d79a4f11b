#include "server/jobs/rounds.h"

#include <algorithm>

namespace eddy::server {

bool Rounds::HasRoomFor(Ticket ticket, absl::Time now) const {
  int64_t free = (policy_.max_staleness + 2 - std::ssize(rounds_)) * policy_.quorum - std::ssize(rounds_.back().held);
  bool is_ahead = true;
  for (auto other = line_.begin(); other != line_.end(); ++other) {
    is_ahead &= other != ticket;
    if (other == ticket || (other->is_seated && (now - other->since >= policy_.timeout || IsStale(other->step))))
      continue;
    if (other->was_overtaken && !ticket->was_overtaken) return false;
    if (!other->accumulates) free -= other->is_seated || (is_ahead && other->was_overtaken == ticket->was_overtaken);
    if (free <= 0 && !ticket->accumulates) return false;
  }
  return true;
}

bool Rounds::TrySeat(Ticket ticket, absl::Time now) {
  // Each holds a whole gradient.
  constexpr size_t kMostUnsummed = 2;
  if (IsStale(steps_done_) || (ticket->accumulates && rounds_.back().unsummed.size() >= kMostUnsummed)) return false;
  if (now - std::max(ticket->since, last_step_time_) < policy_.timeout && !HasRoomFor(ticket, now)) return false;
  *ticket = {ticket->accumulates, now, true, steps_done_, ticket->was_overtaken};
  return true;
}

void Rounds::Accept(bool accumulates, std::string request_id, training::Contribution contribution, absl::Time now) {
  Round& open = rounds_.back();
  ++open.entries;
  if (accumulates) return open.unsummed.push_back(std::move(contribution));
  BeginTimeout(open_step(), now);
  open.held.emplace_back(std::move(request_id), std::move(contribution));
  if (std::ssize(open.held) >= policy_.quorum) Close();
}

void Rounds::CloseNow() {
  ++rounds_.back().entries;
  Close();
}

absl::Time Rounds::deadline() const {
  const auto found = deadlines_.find(open_step());
  return found == deadlines_.end() ? absl::InfiniteFuture() : found->second;
}

void Rounds::CloseIfLate(absl::Time now) {
  if (now >= deadline()) Close();
}

void Rounds::BeginTimeout(int64_t step, absl::Time now) {
  if (step >= open_step()) deadlines_.try_emplace(step, now + policy_.timeout);
}

void Rounds::Close() {
  deadlines_.erase(open_step());
  rounds_.back().is_closed = true;
  rounds_.emplace_back();
}

void Rounds::Advance(absl::Time now) {
  last_step_time_ = now;
  ++steps_done_;
  if (rounds_.front().is_closed) rounds_.pop_front();
}

void Rounds::Clear() {
  rounds_.assign(1, {});
  deadlines_.clear();
}

}  // namespace eddy::server
