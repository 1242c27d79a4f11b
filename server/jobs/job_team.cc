// What a job does differently as one of a team of replicas.
#include "absl/time/clock.h"
#include "server/jobs/job.h"
#include "server/jobs/replica.h"
#include "server/messages.h"

namespace eddy::server {

absl::Status Job::Replicate(Carrier& carrier, const v1::JobSpec& spec, Work& work) {
  // Without its team the job must do nothing.
  is_stopping_ = true;
  // For its copies on the way, which the other members have for no longer than this one.
  const auto bytes = static_cast<int64_t>(2 * spec.SpaceUsedLong() + 3 * spec.ByteSizeLong());
  EDDY_ASSIGN_OR_RETURN(const kernels::Reservation room, kernels::Reservation::Make(tenant_.memory, bytes));
  EDDY_ASSIGN_OR_RETURN(team_, Team::Found(carrier, {tenant_.name, status_.name()}));
  team_->Listen([this](const talk::Order& order) { Hear(order); });
  const Cut whole = {status_, *state_, ledger_.journal().Copy(0, status_.contribution_count()),
                     events_.journal().Copy(0, events_.cursor())};
  EDDY_RETURN_IF_ERROR(team_->Form(SendReplica(*team_, spec, *course_, whole, work)));
  is_stopping_ = false;
  return absl::OkStatus();
}

absl::StatusOr<Job::Pointer> Job::Join(std::shared_ptr<Team> team, Replica replica, Work& work) {
  const Pointer job(new Job(work, std::move(replica.course), replica.cut.status, std::move(replica.cut.state)));
  absl::MutexLock lock(job->mutex_);
  EDDY_RETURN_IF_ERROR(job->Remember(replica.cut));
  job->saved_.step = job->status_.checkpoint_steps().empty() ? -1 : *job->status_.checkpoint_steps().rbegin();
  job->is_over_ = job->has_ended();
  job->team_ = std::move(team);
  job->team_->Listen([&self = *job](const talk::Order& order) { self.Hear(order); });
  EDDY_RETURN_IF_ERROR(job->StartThreads());
  EDDY_RETURN_IF_ERROR(job->team_->Form(absl::OkStatus()));
  return job;
}

void Job::Announce() {
  if (team_ != nullptr && team_->leads()) team_->Announce(status_, is_hopeless_ ? failed_step_ : 0);
}

void Job::AnnounceRound(int64_t step) {
  if (team_ != nullptr && course_->settings().rounds.timeout != absl::InfiniteDuration()) team_->AnnounceRound(step);
}

void Job::Hear(const talk::Order& order) {
  absl::MutexLock lock(mutex_);
  if (order.has_begun_step()) {
    rounds_.BeginTimeout(order.begun_step(), absl::Now());
  } else if (follows()) {
    FollowGuests(order.standing().status());
    unheeded_.push_back(order.standing());
    if (!is_voting_) Follow();
  }
  changed_.SignalAll();
}

void Job::Follow() {
  for (const talk::Order::Standing& standing : std::exchange(unheeded_, {})) {
    const v1::Job& leaders = standing.status();
    team_->EnterTerm(standing.term());
    failed_step_ = standing.hopeless_step();
    is_hopeless_ = failed_step_ > 0;
    // This member may be a moment from the end of that meeting.
    if (is_evaluation_due() && leaders.last_evaluation().step() == status_.step())
      RecordEvaluation(leaders.last_evaluation());
    FollowCheckpoints(leaders);
    if (leaders.state() != status_.state()) SetState(leaders.state(), DecodeStatus(leaders.error()));
  }
}

void Job::FollowGuests(const v1::Job& leaders) {
  if (std::ranges::is_permutation(leaders.shared_with(), status_.shared_with())) return;
  *status_.mutable_shared_with() = leaders.shared_with();
  v1::JobEvent event;
  event.mutable_sharing();
  Log(std::move(event));
}

void Job::FollowCheckpoints(const v1::Job& leaders) {
  *status_.mutable_checkpoint_steps() = leaders.checkpoint_steps();
  status_.clear_checkpoint_error();
  if (leaders.has_checkpoint_error()) *status_.mutable_checkpoint_error() = leaders.checkpoint_error();
  if (leaders.checkpoint_steps().empty() || *leaders.checkpoint_steps().rbegin() <= saved_.step) return;
  v1::JobEvent event;
  event.set_step(saved_.step = *leaders.checkpoint_steps().rbegin());
  event.mutable_checkpoint();
  Log(std::move(event));
}

absl::Status Job::StepWithTeam(Summing sum) {
  const int64_t term = team_->term(), entries = rounds_.oldest().entries;
  const int64_t last_entry = status_.contribution_count() + entries;
  std::vector<StateFolder::Entry> own_entries = ledger_.journal().Copy(status_.contribution_count(), last_entry);
  Team::Pooled pooled;
  absl::StatusOr<training::Update> update;
  {
    // This copy must be gone before the state is updated in place.
    const training::State state = *state_;
    const Unlocked unlocked(mutex_);
    Work work = NewWork();
    absl::StatusOr<Team::Part> own = sum(state.weights, work);
    if (is_interrupted_) return absl::OkStatus();
    if (own.ok()) {
      for (StateFolder::Entry& each : own_entries) own->entries.push_back(std::move(each.bytes));
    }
    EDDY_ASSIGN_OR_RETURN(pooled, team_->PoolStep(term, std::move(own), course_->trainer(), work));
    update = [&]() -> absl::StatusOr<training::Update> {
      EDDY_RETURN_IF_ERROR(work.AcquireCore());
      EDDY_RETURN_IF_ERROR(pooled.Unpack(work.context()));
      return course_->trainer().Propose(state, pooled.part.tally, work.context());
    }();
  }
  // All that can fail comes before the vote.
  absl::StatusOr<Journal::Entries> others = ledger_.Prepare(pooled.part.entries);
  absl::Status verdict = is_interrupted_ ? Team::GivingUp() : !update.ok() ? update.status() : others.status();
  if (verdict.ok()) verdict = Unshare();
  is_voting_ = true;
  {
    const Unlocked unlocked(mutex_);
    verdict = team_->Vote(verdict, /*skips=*/update.ok() && update->results.empty());
  }
  if (verdict.ok()) {
    ledger_.Insert(last_entry, *std::move(others));
    verdict = Commit(*std::move(update), pooled.part, entries + std::ssize(pooled.part.entries));
  }
  is_voting_ = false;
  Follow();
  changed_.SignalAll();
  if (state_.ok()) return verdict;
  // The others have done the step.
  const Unlocked unlocked(mutex_);
  return team_->group().Abandon(verdict);
}

}  // namespace eddy::server
