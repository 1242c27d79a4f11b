// The thread that does a job's steps and evaluations.
#include <algorithm>

#include "absl/time/clock.h"
#include "server/jobs/job.h"
#include "server/messages.h"

namespace eddy::server {
namespace {

template <typename Report>
void EncodeFigures(const training::Figures& figures, Report& report) {
  if (figures.loss().has_value()) report.set_loss(*figures.loss());
  for (const auto& [name, value] : figures.metrics()) (*report.mutable_metrics())[name] = value;
}

struct Progress {
  training::Tally tally;
  std::vector<absl::Status> bad_batches;
  // Unset if the round is still open.
  std::optional<training::Update> update;
};

absl::StatusOr<Progress> WorkOn(Rounds::Round round, const training::State& state, Course& course, Work& work) {
  EDDY_RETURN_IF_ERROR(work.AcquireCore());
  runtime::Context& context = work.context();
  Progress progress = {std::move(round.tally)};
  for (training::Contribution& each : round.unsummed)
    EDDY_RETURN_IF_ERROR(course.trainer().Add(progress.tally, std::move(each), context));
  if (course.has_feed()) {
    EDDY_ASSIGN_OR_RETURN(progress.bad_batches, course.AddBatches(state.weights, progress.tally, context));
  } else if (!round.is_closed) {
    return progress;
  }
  std::ranges::stable_sort(round.held, {}, [](const auto& each) { return std::string_view(each.first); });
  for (auto& [id, each] : round.held)
    EDDY_RETURN_IF_ERROR(course.trainer().Add(progress.tally, std::move(each), context));
  EDDY_ASSIGN_OR_RETURN(progress.update, course.trainer().Propose(state, progress.tally, context));
  return progress;
}

}  // namespace

bool Job::is_evaluation_due() const {
  return course_->EvaluatesAfter(status_.step()) && status_.last_evaluation().step() != status_.step();
}

void Job::Train() {
  absl::MutexLock lock(mutex_);
  while (!is_stopping_) {
    if (!is_running() || !tenant_.is_active()) {
      // Nobody tells it when its tenant is listed again.
      changed_.WaitWithTimeout(&mutex_, is_running() ? absl::Milliseconds(250) : absl::InfiniteDuration());
      continue;
    }
    rounds_.CloseIfLate(absl::Now());
    is_interrupted_ = false;
    const bool evaluates = is_evaluation_due();
    if (!evaluates && course_->IsOver(status_.step())) {
      Finish();
    } else if (!evaluates && !course_->has_feed() && !rounds_.has_work()) {
      changed_.WaitWithDeadline(&mutex_, rounds_.deadline());
    } else if (const absl::Status status = evaluates ? Evaluate() : Advance(); !status.ok() && !is_interrupted_) {
      // A round's gradients may themselves take the memory that its step needs.
      const bool is_repeat = std::exchange(failed_step_, status_.step() + 1) == status_.step() + 1;
      is_hopeless_ = IsFaultOfInputs(status) || (is_repeat && !course_->has_feed());
      Fail(status);
    } else if (const int64_t every = course_->settings().checkpoints.every_steps;
               every > 0 && status_.step() % every == 0 && status_.step() > requested_step_ && !is_evaluation_due()) {
      SaveSoon();
    }
  }
}

Work Job::NewWork() {
  const auto liveness = [this] {
    if (!tenant_.is_active()) is_interrupted_ = true;
    return is_interrupted_ ? absl::AbortedError("the job has stopped") : absl::OkStatus();
  };
  return {resources_, tenant_, liveness, kernels::Tier::kCompiled};
}

absl::Status Job::Evaluate() {
  absl::StatusOr<training::Figures> figures;
  {
    const training::Weights weights = state_->weights;
    const Unlocked unlocked(mutex_);
    Work work = NewWork();
    EDDY_RETURN_IF_ERROR(work.AcquireCore());
    figures = course_->Evaluate(weights, work.context());
  }
  if (is_interrupted_) return absl::OkStatus();
  v1::JobEvent event;
  v1::EvaluationReport& report = *event.mutable_evaluation();
  report.set_step(status_.step());
  if (figures.ok()) {
    EncodeFigures(*figures, report);
  } else {
    *report.mutable_error() = EncodeStatus(figures.status());
  }
  *status_.mutable_last_evaluation() = report;
  Log(std::move(event));
  return absl::OkStatus();
}

absl::Status Job::Advance() {
  if (is_hopeless_ && failed_step_ == status_.step() + 1) {
    if (!course_->has_feed() && !rounds_.oldest().is_closed) rounds_.Close();
    return Commit({}, {}, rounds_.oldest().entries);
  }
  Rounds::Round round = rounds_.oldest();
  const int64_t entries = round.entries, summed = std::ssize(round.unsummed);
  Progress progress;
  {
    // This copy must be gone before the state is updated in place.
    const training::State state = *state_;
    const Unlocked unlocked(mutex_);
    Work work = NewWork();
    EDDY_ASSIGN_OR_RETURN(progress, WorkOn(std::move(round), state, *course_, work));
  }
  if (is_interrupted_) return absl::OkStatus();
  if (progress.update.has_value()) {
    for (const absl::Status& error : progress.bad_batches) LogRejection("", error);
    EDDY_RETURN_IF_ERROR(Commit(*std::move(progress.update), progress.tally, entries));
    bad_batches_in_a_row_ = progress.tally.count > 0 ? 0 : bad_batches_in_a_row_ + std::ssize(progress.bad_batches);
    if (!progress.bad_batches.empty() && bad_batches_in_a_row_ >= course_->most_bad_in_a_row()) {
      Fail(WithContext(progress.bad_batches.back(),
                       absl::StrCat(std::exchange(bad_batches_in_a_row_, 0), " batches in a row have failed, last")));
    }
    return absl::OkStatus();
  }
  Rounds::Round& open = rounds_.oldest();
  open.tally = std::move(progress.tally);
  open.unsummed.erase(open.unsummed.begin(), open.unsummed.begin() + summed);
  changed_.SignalAll();
  return absl::OkStatus();
}

absl::Status Job::Commit(training::Update update, const training::Tally& tally, int64_t entries) {
  v1::JobEvent event;
  v1::StepReport& report = *event.mutable_report();
  report.set_step(status_.step() + 1);
  EncodeFigures(tally.figures, report);
  report.set_learning_rate(update.learning_rate);
  report.set_gradient_norm(update.gradient_norm);
  report.set_contributions(tally.count);
  report.set_weight(tally.weight);
  report.set_skipped(update.results.empty());
  report.set_epoch(course_->EpochsAfter(report.step()));

  // This never waits for a core, whose holders may be waiting for the lock.
  kernels::RunControl uninterrupted;
  const training::Optimizer& optimizer = course_->trainer().optimizer();
  {
    runtime::Context charged(resources_.device, resources_.host_memory, tenant_.memory, uninterrupted);
    EDDY_RETURN_IF_ERROR(optimizer.Unshare(*state_, charged));
  }
  runtime::Context context(resources_.device, resources_.host_memory, tenant_.overdraft, uninterrupted);
  if (const absl::Status status = optimizer.Apply(std::move(update), *state_, context); !status.ok()) {
    state_ = WithContext(status, "the job's weights are lost, but for its checkpoints");
    return state_.status();
  }
  rounds_.Advance(absl::Now());
  status_.set_step(report.step());
  status_.set_skipped_steps(state_->skipped_steps);
  status_.set_contribution_count(status_.contribution_count() + entries);
  *status_.mutable_last_step() = report;
  Log(std::move(event));
  return absl::OkStatus();
}

void Job::Fail(const absl::Status& error) {
  SetState(v1::Job::STATE_FAILED, error);
  SaveSoon();
}

// Whoever hears of the job's success can count on its weights being on disk, unless its status says why they are not.
void Job::Finish() {
  SaveNow(UntilDeleted()).IgnoreError();
  if (is_interrupted_) return;
  SetState(v1::Job::STATE_SUCCEEDED);
  SaveSoon();
}

}  // namespace eddy::server
