// When a job is saved.
#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "server/jobs/job.h"
#include "server/messages.h"

namespace eddy::server {

Liveness Job::UntilDeleted() const {
  return [this] { return is_deleted_ ? absl::AbortedError("the job has been deleted") : absl::OkStatus(); };
}

absl::StatusOr<Cut> Job::MakeCut() const {
  EDDY_RETURN_IF_ERROR(state_.status());
  return Cut{status_, *state_, ledger_.journal().Copy(saved_.contribution_count, status_.contribution_count()),
             events_.journal().Copy(saved_.cursor, events_.cursor()), events_.oldest()};
}

absl::Status Job::Save(Cut cut, const Liveness& liveness) {
  absl::MutexLock saving(save_mutex_);
  absl::MutexLock lock(mutex_);
  // Every change has an event.
  if (cut.status.cursor() <= saved_.cursor) return absl::OkStatus();
  // SaveGuests may have written newer ones since the cut.
  *cut.status.mutable_shared_with() = status_.shared_with();
  absl::Status status;
  {
    const Unlocked unlocked(mutex_);
    Work work(resources_, tenant_, liveness);
    status = archive_->Save(*course_, cut, work);
    cut.state = {};
  }
  EDDY_RETURN_IF_ERROR(status.ok() ? status : liveness());
  const int64_t step = cut.status.step();
  v1::JobEvent event;
  event.set_step(step);
  event.mutable_checkpoint();
  const bool had_failed = std::exchange(has_failed_to_save_, !status.ok());
  if (!status.ok()) {
    status = WithContext(status, absl::StrCat("the checkpoint of step ", step, " was not written, and that of step ",
                                              saved_.step, " stays in use"));
    LOG_EVERY_N_SEC(ERROR, 10) << "the job " << Quoted(status_.name()) << ": " << status.message();
    *event.mutable_checkpoint()->mutable_error() = *status_.mutable_checkpoint_error() = EncodeStatus(status);
    Log(std::move(event));
    Announce();
    return status;
  }
  const bool is_new = step > saved_.step;
  saved_ = {step, cut.status.contribution_count(), cut.status.cursor()};
  *status_.mutable_checkpoint_steps() = cut.status.checkpoint_steps();
  if (!is_new && !had_failed) return status;
  status_.clear_checkpoint_error();
  Log(std::move(event));
  Announce();
  return status;
}

absl::Status Job::SaveNow(const Liveness& liveness) {
  if (id_ == 0) return absl::OkStatus();
  EDDY_ASSIGN_OR_RETURN(Cut cut, MakeCut());
  const Unlocked unlocked(mutex_);
  return Save(std::move(cut), liveness);
}

absl::Status Job::SaveGuests() {
  const Unlocked unlocked(mutex_);
  absl::MutexLock saving(save_mutex_);
  return archive_->SaveGuests(Summarize());
}

void Job::SaveSoon() {
  if (id_ == 0 || !state_.ok()) return;
  to_save_ = *MakeCut();
  requested_step_ = status_.step();
  wake_saver_.Signal();
}

void Job::SaveInBackground() {
  absl::MutexLock lock(mutex_);
  const absl::Duration every = course_->settings().checkpoints.every;
  for (absl::Time next = absl::Now() + every; id_ != 0 && !is_stopping_;) {
    // A cut would share the tables that the step is about to write in place.
    if (is_voting_) next = std::max(next, absl::Now() + absl::Milliseconds(10));
    if (!to_save_.has_value() && absl::Now() >= next) {
      if (status_.step() > saved_.step || has_failed_to_save_) SaveSoon();
      next = absl::Now() + every;
    }
    if (!to_save_.has_value()) {
      wake_saver_.WaitWithDeadline(&mutex_, next);
      continue;
    }
    Cut cut = *std::exchange(to_save_, std::nullopt);
    const Unlocked unlocked(mutex_);
    Save(std::move(cut), UntilDeleted()).IgnoreError();
  }
}

absl::Status Job::Checkpoint(const v1::Contribution& previous, Work& work) {
  if (id_ == 0)
    return Error(Reason::kNoStateFolder,
                 "the server cannot write a checkpoint, since it was started without --state_dir");
  absl::MutexLock lock(mutex_);
  EDDY_RETURN_IF_ERROR(CheckSurvives(previous));
  EDDY_RETURN_IF_ERROR(AwaitCompleteRounds(work));
  return SaveNow(work.liveness());
}

void Job::Shelve(absl::Span<const Pointer> jobs) {
  // Rounds that are complete get a moment for their steps.
  const absl::Time deadline = absl::Now() + absl::Seconds(1);
  for (const Pointer& job : jobs) {
    Work briefly(job->resources_, job->tenant_,
                 [&] { return absl::Now() < deadline ? absl::OkStatus() : absl::DeadlineExceededError(""); });
    if (job->id_ != 0 || job->team_ != nullptr) job->Read(briefly).IgnoreError();
    job->Interrupt();
  }
  for (const Pointer& job : jobs) {
    job->StopThreads();
    absl::MutexLock lock(job->mutex_);
    job->SaveNow(job->UntilDeleted()).IgnoreError();
  }
}

}  // namespace eddy::server
