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

// Adds all that a round has to its tally: for an open one, only what accumulates.
absl::StatusOr<Team::Part> SumUp(Rounds::Round round, const training::Weights& weights, Course& course,
                                 Course::Share share, Work& work) {
  EDDY_RETURN_IF_ERROR(work.AcquireCore());
  runtime::Context& context = work.context();
  Team::Part part = {std::move(round.tally)};
  for (training::Contribution& each : round.unsummed)
    EDDY_RETURN_IF_ERROR(course.trainer().Add(part.tally, std::move(each), context));
  if (course.has_feed()) {
    EDDY_ASSIGN_OR_RETURN(part.bad_batches, course.AddBatches(weights, share, part.tally, context));
  }
  if (!round.is_closed) return part;
  std::ranges::stable_sort(round.held, {}, [](const auto& each) { return std::string_view(each.first); });
  for (auto& [id, each] : round.held) EDDY_RETURN_IF_ERROR(course.trainer().Add(part.tally, std::move(each), context));
  return part;
}

}  // namespace

bool Job::is_evaluation_due() const {
  return course_->EvaluatesAfter(status_.step()) && status_.last_evaluation().step() != status_.step();
}

void Job::Train() {
  absl::MutexLock lock(mutex_);
  while (!is_stopping_ && !is_final()) {
    if (!is_running() || !tenant_.is_active()) {
      // Nobody tells it when its tenant is listed again.
      changed_.WaitWithTimeout(&mutex_, is_running() ? absl::Milliseconds(250) : absl::InfiniteDuration());
      continue;
    }
    rounds_.CloseIfLate(absl::Now());
    is_interrupted_ = false;
    const bool evaluates = is_evaluation_due(), is_done = !evaluates && course_->IsOver(status_.step());
    if (is_done && !follows()) {
      Finish();
    } else if (is_done || (team_ != nullptr && (team_->is_over() || team_->is_behind()))) {
      changed_.Wait(&mutex_);
    } else if (!evaluates && !course_->has_feed() && !rounds_.has_work()) {
      changed_.WaitWithDeadline(&mutex_, rounds_.deadline());
    } else if (const absl::Status status = evaluates ? Evaluate() : Advance(); !status.ok()) {
      if (is_interrupted_ || follows() || (team_ != nullptr && team_->IsCalledOff(status))) continue;
      // A round's gradients may themselves take the memory that its step needs.
      const bool is_repeat = std::exchange(failed_step_, status_.step() + 1) == status_.step() + 1;
      is_hopeless_ = IsFaultOfInputs(status) || (is_repeat && !course_->has_feed());
      Fail(status);
    } else if (const int64_t every = course_->settings().checkpoints.every_steps;
               every > 0 && status_.step() % every == 0 && status_.step() > requested_step_ && !is_evaluation_due()) {
      SaveSoon();
    }
  }
  const Unlocked unlocked(mutex_);
  if (team_ != nullptr) team_->Leave();
}

Work Job::NewWork() {
  const auto liveness = [this] {
    if (!tenant_.is_active()) is_interrupted_ = true;
    return is_interrupted_ ? Team::GivingUp() : absl::OkStatus();
  };
  return {resources_, tenant_, liveness, kernels::Tier::kCompiled};
}

absl::Status Job::Evaluate() {
  absl::StatusOr<training::Figures> figures;
  {
    const training::Weights weights = state_->weights;
    const int64_t term = team_ != nullptr ? team_->term() : 0;
    const Unlocked unlocked(mutex_);
    {
      Work work = NewWork();
      EDDY_RETURN_IF_ERROR(work.AcquireCore());
      figures = course_->Evaluate(weights, share(), work.context());
    }
    if (is_interrupted_) return absl::OkStatus();
    if (team_ != nullptr) figures = team_->PoolFigures(term, figures);
  }
  // After a meeting, what one member records all must.
  if (team_ != nullptr ? !figures.ok() && team_->IsCalledOff(figures.status()) : is_interrupted_.load())
    return absl::OkStatus();
  v1::EvaluationReport report;
  report.set_step(status_.step());
  if (figures.ok()) {
    EncodeFigures(*figures, report);
  } else {
    *report.mutable_error() = EncodeStatus(figures.status());
  }
  if (is_evaluation_due() && !is_final()) RecordEvaluation(report);
  return absl::OkStatus();
}

void Job::RecordEvaluation(const v1::EvaluationReport& report) {
  v1::JobEvent event;
  *event.mutable_evaluation() = *status_.mutable_last_evaluation() = report;
  Log(std::move(event));
}

absl::Status Job::Advance() {
  const bool skips = is_hopeless_ && failed_step_ == status_.step() + 1;
  if (!course_->has_feed() && !rounds_.oldest().is_closed) {
    if (!skips) return SumOpenRound();
    rounds_.Close();
  }
  Rounds::Round round = rounds_.oldest();
  const auto sum = [&](const training::Weights& weights, Work& work) {
    return skips ? Team::Part() : SumUp(std::move(round), weights, *course_, share(), work);
  };
  return team_ != nullptr ? StepWithTeam(sum) : StepAlone(sum);
}

absl::Status Job::SumOpenRound() {
  Rounds::Round round = rounds_.oldest();
  const int64_t summed = std::ssize(round.unsummed);
  absl::StatusOr<Team::Part> part;
  {
    const Unlocked unlocked(mutex_);
    Work work = NewWork();
    part = SumUp(std::move(round), {}, *course_, share(), work);
  }
  if (is_interrupted_) return absl::OkStatus();
  if (!part.ok() && team_ == nullptr) return part.status();
  if (!part.ok()) {
    // The others hear of it when they come to the step.
    AnnounceRound(status_.step() + 1);
    return StepWithTeam([&](auto&&...) { return part; });
  }
  Rounds::Round& open = rounds_.oldest();
  open.tally = std::move(part->tally);
  open.unsummed.erase(open.unsummed.begin(), open.unsummed.begin() + summed);
  changed_.SignalAll();
  return absl::OkStatus();
}

absl::Status Job::StepAlone(Summing sum) {
  const int64_t entries = rounds_.oldest().entries;
  Team::Part part;
  training::Update update;
  {
    // This copy must be gone before the state is updated in place.
    const training::State state = *state_;
    const Unlocked unlocked(mutex_);
    Work work = NewWork();
    EDDY_ASSIGN_OR_RETURN(part, sum(state.weights, work));
    EDDY_ASSIGN_OR_RETURN(update, course_->trainer().Propose(state, part.tally, work.context()));
  }
  if (is_interrupted_) return absl::OkStatus();
  EDDY_RETURN_IF_ERROR(Unshare());
  return Commit(std::move(update), part, entries);
}

// Neither this nor Commit waits for a core, whose holders may be waiting for the lock.
absl::Status Job::Unshare() {
  kernels::RunControl uninterrupted;
  runtime::Context context(resources_.device, resources_.host_memory, tenant_.memory, uninterrupted);
  return course_->trainer().optimizer().Unshare(*state_, context);
}

absl::Status Job::Commit(training::Update update, const Team::Part& part, int64_t entries) {
  for (const absl::Status& error : part.bad_batches) LogRejection("", error);
  const training::Tally& tally = part.tally;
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

  kernels::RunControl uninterrupted;
  const training::Optimizer& optimizer = course_->trainer().optimizer();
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
  bad_batches_in_a_row_ = tally.count > 0 ? 0 : bad_batches_in_a_row_ + std::ssize(part.bad_batches);
  if (!part.bad_batches.empty() && bad_batches_in_a_row_ >= course_->most_bad_in_a_row()) {
    Fail(WithContext(part.bad_batches.back(),
                     absl::StrCat(std::exchange(bad_batches_in_a_row_, 0), " batches in a row have failed, last")));
  }
  return absl::OkStatus();
}

void Job::Fail(const absl::Status& error) {
  if (follows()) return;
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
