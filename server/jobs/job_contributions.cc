// How a job takes what clients send.
#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "server/jobs/job.h"
#include "server/messages.h"
#include "server/named/checksum.h"

namespace eddy::server {
namespace {

// For its wait in a round, and for the copy of the round that the step makes.
absl::Status Charge(training::Contribution& contribution, const std::string& id, kernels::Account& account) {
  const size_t values = contribution.gradients.size() + contribution.states.size();
  const size_t bytes =
      sizeof(contribution) + id.size() + contribution.figures.bytes() + values * sizeof(runtime::Value);
  EDDY_ASSIGN_OR_RETURN(kernels::Reservation room,
                        kernels::Reservation::Make(account, 2 * static_cast<int64_t>(bytes)));
  contribution.room = std::make_shared<const kernels::Reservation>(std::move(room));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<v1::Contribution>> Job::ClaimId(const std::string& id, uint32_t checksum, Work& work) {
  if (id.empty()) return std::nullopt;
  EDDY_RETURN_IF_ERROR(CheckRequestId(id));
  EDDY_RETURN_IF_ERROR(Await(work, [&]() EDDY_WITH_LOCK { return !pending_.contains(id); }));
  const std::optional<v1::Contribution> first = ledger_.Find(id);
  if (!first.has_value()) {
    pending_.insert(id);
    return std::nullopt;
  }
  if (first->checksum() == checksum) return AsOfNow(*first);
  return Error(Reason::kRequestIdReused, "the request id ", Quoted(id), " was used for other content, in step ",
               first->step());
}

absl::Status Job::CheckSurvives(const v1::Contribution& previous) const {
  // One from before the first cursor went to another job of this name.
  const bool is_in_doubt =
      previous.incarnation() >= events_.first_cursor() && previous.incarnation() != events_.start();
  if (!is_in_doubt || !ledger_.Lacks(previous)) return absl::OkStatus();
  return Error(Reason::kContributionsLost, "the server has restarted from a checkpoint, and the contribution ",
               Quoted(previous.request_id()), " is lost; find the last that survived, and send the rest again");
}

absl::Status Job::CheckTakesContributions() const {
  if (course_->has_feed())
    return Error(Reason::kJobState, "the job ", Quoted(status_.name()), " feeds itself from a data set");
  return has_ended() || course_->IsOver(rounds_.open_step() - 1) ? Refusal("it takes no contributions")
                                                                 : absl::OkStatus();
}

absl::StatusOr<v1::Contribution> Job::Record(const std::string& id, uint32_t checksum, std::optional<double> loss) {
  v1::Contribution entry;
  entry.set_request_id(id);
  entry.set_step(rounds_.open_step());
  entry.set_checksum(checksum);
  if (loss.has_value()) entry.set_loss(*loss);
  EDDY_RETURN_IF_ERROR(ledger_.Add(entry));
  return entry;
}

v1::Contribution Job::AsOfNow(v1::Contribution contribution) const {
  contribution.set_durable(contribution.step() <= saved_.step);
  contribution.set_incarnation(events_.start());
  return contribution;
}

void Job::LogRejection(const std::string& id, const absl::Status& error) {
  v1::JobEvent event;
  event.mutable_rejection()->set_request_id(id);
  *event.mutable_rejection()->mutable_error() = EncodeStatus(error);
  Log(std::move(event));
}

// What it returns may join the open round, for as long as the lock is held.
absl::StatusOr<training::Contribution> Job::Compute(const Offer& offer, Rounds::Ticket ticket, Work& work) {
  constexpr int kMostAttempts = 4;
  // Batches without ids differ only by when they come.
  Checksum distinction;
  distinction.AddText(offer.request_id);
  if (offer.request_id.empty()) distinction.AddCount(++anonymous_ * share().count + share().index);

  for (int attempt = 1;; ++attempt, rounds_.Rejoin(ticket, absl::Now())) {
    EDDY_RETURN_IF_ERROR(Await(work, [&]() EDDY_WITH_LOCK {
      return !CheckTakesContributions().ok() || (is_running() && rounds_.TrySeat(ticket, absl::Now()));
    }));
    EDDY_RETURN_IF_ERROR(CheckTakesContributions());
    const int64_t step = status_.step();
    absl::StatusOr<training::Contribution> result;
    {
      training::Weights weights = offer.is_batch ? state_->weights : training::Weights();
      const Unlocked unlocked(mutex_);
      Work own(
          resources_, tenant_, [&] { return is_over_ ? absl::AbortedError("the job has ended") : work.liveness()(); },
          kernels::Tier::kCompiled);
      const absl::Status status = own.AcquireCore();
      result = status.ok() ? offer.compute(weights, course_->KeyOf(step, distinction.value()), own.context()) : status;
      weights = {};
      // It would spoil the step of the others.
      if (result.ok() && (course_->settings().rounds.quorum > 1 || share().count > 1)) {
        if (const absl::Status finite = course_->trainer().CheckFinite(*result, own.context()); !finite.ok())
          result = finite;
      }
    }
    EDDY_RETURN_IF_ERROR(Await(work, [] { return true; }));
    EDDY_RETURN_IF_ERROR(CheckTakesContributions());
    EDDY_RETURN_IF_ERROR(result.status());
    // States never go back to follow from older ones.
    if (step < states_seen_at_) result->states.clear();
    const std::optional<int64_t> found_at = offer.is_batch ? step : offer.step;
    if (!found_at.has_value() || (*found_at >= 0 && *found_at <= status_.step() && !rounds_.IsStale(*found_at)))
      return result;
    if (offer.is_batch && attempt < kMostAttempts) continue;
    return Error(Reason::kStaleContribution, offer.is_batch ? "the job keeps overtaking this batch: " : "",
                 "the gradients are for the weights of step ", *found_at, ", but would follow step ",
                 rounds_.open_step() - 1, ", and max_staleness is ", course_->settings().rounds.max_staleness);
  }
}

absl::StatusOr<v1::Contribution> Job::Contribute(const Offer& offer, Work& work) {
  absl::MutexLock lock(mutex_);
  EDDY_ASSIGN_OR_RETURN(const std::optional<v1::Contribution> first, ClaimId(offer.request_id, offer.checksum, work));
  if (first.has_value()) return *first;
  const Rounds::Ticket ticket = rounds_.Join(offer.accumulates, absl::Now());
  const absl::Cleanup leave = [&]() EDDY_WITH_LOCK {
    rounds_.Leave(ticket);
    pending_.erase(offer.request_id);
    changed_.SignalAll();
  };
  if (offer.previous.request_id() != offer.request_id) EDDY_RETURN_IF_ERROR(CheckSurvives(offer.previous));
  absl::StatusOr<training::Contribution> contribution = Compute(offer, ticket, work);
  if (!contribution.ok()) {
    if (CheckTakesContributions().ok() && work.liveness()().ok()) LogRejection(offer.request_id, contribution.status());
    return contribution.status();
  }
  EDDY_RETURN_IF_ERROR(Charge(*contribution, offer.request_id, tenant_.memory));
  EDDY_ASSIGN_OR_RETURN(const v1::Contribution entry,
                        Record(offer.request_id, offer.checksum, contribution->figures.loss()));
  contribution->weight = offer.weight;
  if (!contribution->states.empty()) states_seen_at_ = ticket->step;
  if (!offer.accumulates) AnnounceRound(entry.step());
  rounds_.Accept(offer.accumulates, offer.request_id, *std::move(contribution), absl::Now());
  return AsOfNow(entry);
}

absl::StatusOr<v1::Contribution> Job::Step(const std::string& request_id, const v1::Contribution& previous,
                                           Work& work) {
  constexpr uint32_t kChecksum = 0;
  absl::MutexLock lock(mutex_);
  EDDY_ASSIGN_OR_RETURN(std::optional<v1::Contribution> entry, ClaimId(request_id, kChecksum, work));
  if (!entry.has_value()) {
    pending_.erase(request_id);
    EDDY_RETURN_IF_ERROR(CheckSurvives(previous));
    EDDY_RETURN_IF_ERROR(CheckTakesContributions());
    if (rounds_.is_open_round_empty())
      return Error(Reason::kJobState, "nothing has been contributed to step ", rounds_.open_step());
    EDDY_ASSIGN_OR_RETURN(entry, Record(request_id, kChecksum, std::nullopt));
    AnnounceRound(entry->step());
    rounds_.CloseNow();
    changed_.SignalAll();
  }
  EDDY_RETURN_IF_ERROR(Await(work, [&]() EDDY_WITH_LOCK { return status_.step() >= entry->step() || has_ended(); }));
  if (status_.step() < entry->step()) return Refusal("the step was not done");
  return AsOfNow(*std::move(entry));
}

std::optional<v1::Contribution> Job::LastContribution(std::string_view prefix) const {
  absl::MutexLock lock(mutex_);
  const std::optional<v1::Contribution> last = ledger_.LastWithPrefix(prefix);
  return last.has_value() ? std::optional(AsOfNow(*last)) : std::nullopt;
}

}  // namespace eddy::server
