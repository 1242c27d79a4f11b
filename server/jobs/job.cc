// A job's life, and those who read or watch it.
#include "server/jobs/job.h"

#include <system_error>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "google/protobuf/util/time_util.h"
#include "server/messages.h"

namespace eddy::server {

Job::Job(const Work& owners, std::unique_ptr<Course> course, v1::Job status, training::State state)
    : resources_(owners.resources()),
      tenant_(owners.tenant()),
      course_(std::move(course)),
      status_(std::move(status)),
      state_(std::move(state)),
      rounds_(course_->settings().rounds, status_.step()),
      ledger_(tenant_.memory),
      events_(tenant_.memory, course_->settings().history,
              google::protobuf::util::TimeUtil::TimestampToMicroseconds(status_.create_time())) {}

absl::StatusOr<Job::Pointer> Job::Create(const Key& key, const v1::JobSpec& spec, Start start, StateFolder* folder,
                                         Carrier* carrier, Work& work) {
  EDDY_RETURN_IF_ERROR(work.AcquireCoreToPrepare());
  EDDY_ASSIGN_OR_RETURN(auto course, Course::Make(spec, start.parameters, std::move(start.data), work.context()));
  EDDY_ASSIGN_OR_RETURN(training::State state,
                        course->trainer().StateFrom(start.parameters, start.optimizer_state, work.context()));
  EDDY_RETURN_IF_ERROR(course->Check(state.weights, work.context()));
  work.ReleaseCore();

  v1::Job status;
  status.set_name(key.name);
  status.set_total_steps(course->total_steps());
  *status.mutable_create_time() = EncodeTime(absl::Now());
  const Pointer job(new Job(work, std::move(course), std::move(status), std::move(state)));
  absl::MutexLock lock(job->mutex_);
  // They wait for the lock.
  EDDY_RETURN_IF_ERROR(job->StartThreads());
  job->SetState(start.is_paused ? v1::Job::STATE_PAUSED : v1::Job::STATE_RUNNING);
  if (folder != nullptr) {
    EDDY_ASSIGN_OR_RETURN(Cut cut, job->MakeCut());
    EDDY_ASSIGN_OR_RETURN(auto archive, Archive::Create(*folder, key, spec, *job->course_, cut, work));
    job->id_ = archive->id();
    job->archive_ = std::move(archive);
    job->status_ = cut.status;
    job->saved_ = {0, 0, cut.status.cursor()};
  }
  // This comes last, since the replicas are in use at once, and their orders must not find the lock held for long.
  const absl::Status replicated = carrier != nullptr ? job->Replicate(*carrier, spec, work) : absl::OkStatus();
  if (replicated.ok()) return job;
  if (folder != nullptr)
    EDDY_RETURN_IF_ERROR(folder->Change([&](StateFolder::Transaction& change) { change.RemoveItem(job->id_); }));
  return replicated;
}

absl::StatusOr<Job::Pointer> Job::Load(StateFolder& folder, ExampleReader& examples, Carrier* carrier, int64_t id,
                                       const Summary& summary, Work& work) {
  EDDY_ASSIGN_OR_RETURN(Archive::Restored restored, Archive::Restore(folder, examples, id, work));
  Cut& cut = restored.cut;
  const Pointer job(new Job(work, std::move(restored.course), cut.status, std::move(cut.state)));
  job->id_ = id;
  job->archive_ = std::move(restored.archive);
  absl::MutexLock lock(job->mutex_);
  job->saved_ = {cut.status.step(), cut.status.contribution_count(), cut.status.cursor()};
  EDDY_RETURN_IF_ERROR(job->Remember(cut));
  for (const auto& [step, error] : restored.damaged) {
    LOG(ERROR) << "the job " << Quoted(summary.name()) << " goes back to step " << cut.status.step() << ": "
               << error.message();
    v1::JobEvent event;
    event.set_step(step);
    *event.mutable_checkpoint()->mutable_error() = *job->status_.mutable_checkpoint_error() = EncodeStatus(error);
    job->Log(std::move(event));
  }
  if (!job->has_ended() || !restored.damaged.empty()) {
    v1::JobEvent event;
    event.mutable_restore();
    job->Log(std::move(event));
  }
  // The summary has the last wishes for the job, which an older checkpoint may lack. Steps that are lost are done
  // again.
  *job->status_.mutable_shared_with() = summary.shared_with();
  const bool is_held = summary.state() == v1::Job::STATE_PAUSED || summary.state() == v1::Job::STATE_CANCELLED;
  if (summary.state() != job->status_.state()) job->SetState(is_held ? summary.state() : v1::Job::STATE_RUNNING);
  job->is_over_ = job->has_ended();
  EDDY_RETURN_IF_ERROR(job->StartThreads());
  if (carrier == nullptr || job->is_final()) return job;
  EDDY_RETURN_IF_ERROR(job->Replicate(*carrier, restored.spec, work));
  return job;
}

absl::Status Job::Remember(const Cut& cut) {
  events_.Restore(cut.events, cut.status.cursor());
  return ledger_.Restore(cut.contributions, cut.status.contribution_count());
}

absl::Status Job::StartThreads() {
  try {
    trainer_ = std::thread(&Job::Train, this);
    saver_ = std::thread(&Job::SaveInBackground, this);
    return absl::OkStatus();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot start the job's threads: ", error.what()));
  }
}

void Job::Interrupt() {
  absl::MutexLock lock(mutex_);
  is_interrupted_ = is_over_ = is_stopping_ = true;
  changed_.SignalAll();
  wake_saver_.Signal();
}

void Job::StopThreads() {
  Interrupt();
  for (std::thread* thread : {&trainer_, &saver_}) {
    if (thread->joinable()) thread->join();
  }
}

void Job::Close() {
  is_deleted_ = true;
  if (team_ != nullptr) team_->Dismiss();
  StopThreads();
}

v1::Job Job::Summarize() const {
  absl::MutexLock lock(mutex_);
  return status_;
}

absl::Status Job::CheckWelcome(const Tenant& tenant, v1::Role role) const {
  if (&tenant == &tenant_) return absl::OkStatus();
  const std::string name = Quoted(absl::StrCat("@", tenant_.name, "/", status_.name()));
  const auto grant = status_.shared_with().find(tenant.name);
  if (grant == status_.shared_with().end()) return Error(Reason::kNoSuchName, "there is no ", kKind, " ", name);
  return RequireRole(grant->second, role, "this use of the job " + name);
}

absl::Status Job::Await(Work& work, absl::FunctionRef<bool()> is_done, v1::Role role) {
  EDDY_RETURN_IF_ERROR(work.Await(mutex_, changed_, [&]() EDDY_WITH_LOCK {
    return is_stopping_ || !CheckWelcome(work.tenant(), role).ok() || (!is_voting_ && is_done());
  }));
  EDDY_RETURN_IF_ERROR(CheckWelcome(work.tenant(), role));
  return is_stopping_ ? Deleted(status_.name()) : absl::OkStatus();
}

absl::Status Job::AwaitCompleteRounds(Work& work) {
  const int64_t step = rounds_.open_step() - 1;
  return Await(work, [&]() EDDY_WITH_LOCK { return status_.step() >= step || !is_running(); });
}

absl::Status Job::Refusal(std::string_view consequence) const {
  const v1::Job::State state = status_.state();
  const char* how = state == v1::Job::STATE_CANCELLED ? "was cancelled"
                    : state == v1::Job::STATE_FAILED  ? "has failed"
                                                      : "has had all its steps";
  return Error(Reason::kJobState, "the job ", Quoted(status_.name()), " ", how, ", so ", consequence,
               status_.has_error() ? ": " : "", status_.error().message());
}

void Job::Log(v1::JobEvent event) {
  if (!event.has_checkpoint()) event.set_step(status_.step());
  events_.Add(std::move(event));
  status_.set_cursor(events_.cursor());
  changed_.SignalAll();
}

void Job::SetState(v1::Job::State state, const absl::Status& error) {
  v1::JobEvent event;
  event.mutable_state_change()->set_state(state);
  status_.set_state(state);
  status_.clear_error();
  if (!error.ok()) *event.mutable_state_change()->mutable_error() = *status_.mutable_error() = EncodeStatus(error);
  if (!is_running()) is_interrupted_ = true;
  is_over_ = has_ended() || is_stopping_;
  if (state == v1::Job::STATE_CANCELLED) {
    rounds_.Clear();
    ledger_.CutBack(status_.contribution_count());
  }
  Log(std::move(event));
  if (team_ != nullptr && team_->leads()) team_->EnterTerm(team_->term() + 1);
  Announce();
}

absl::StatusOr<training::State> Job::Read(Work& work) {
  absl::MutexLock lock(mutex_);
  EDDY_RETURN_IF_ERROR(AwaitCompleteRounds(work));
  return state_;
}

absl::Status Job::Wait(std::optional<int64_t> step, Work& work) {
  absl::MutexLock lock(mutex_);
  const auto is_reached = [&]() EDDY_WITH_LOCK { return has_ended() || (step.has_value() && status_.step() >= *step); };
  return Await(work, is_reached, v1::ROLE_WATCH);
}

absl::StatusOr<v1::WatchJobResponse> Job::EventsAfter(int64_t cursor, Work& work) {
  absl::MutexLock lock(mutex_);
  const auto has_news = [&]() EDDY_WITH_LOCK { return events_.cursor() > cursor || has_ended(); };
  EDDY_RETURN_IF_ERROR(Await(work, has_news, v1::ROLE_WATCH));
  return events_.Read(cursor);
}

absl::Status Job::ChangeState(v1::Job::State wanted, Work& work) {
  absl::MutexLock lock(mutex_);
  EDDY_RETURN_IF_ERROR(Await(work, [] { return true; }));
  const v1::Job::State state = status_.state();
  if (state != wanted) {
    if (is_final() || !state_.ok() || (state == v1::Job::STATE_FAILED && wanted == v1::Job::STATE_PAUSED)) {
      return Refusal(wanted == v1::Job::STATE_PAUSED    ? "it cannot pause"
                     : wanted == v1::Job::STATE_RUNNING ? "it cannot resume"
                                                        : "it cannot be cancelled");
    }
    SetState(wanted);
  }
  return WithContext(SaveNow(work.liveness()), "the job has changed its state, but would forget that in a crash");
}

absl::Status Job::Share(const std::string& tenant, v1::Role role, Work& work) {
  constexpr size_t kMostGuests = 256;
  absl::MutexLock lock(mutex_);
  EDDY_RETURN_IF_ERROR(Await(work, [] { return true; }));
  auto& guests = *status_.mutable_shared_with();
  if (role == v1::ROLE_UNSPECIFIED) {
    guests.erase(tenant);
  } else if (guests.size() < kMostGuests || guests.contains(tenant)) {
    guests[tenant] = role;
  } else {
    return Error(Reason::kLimitExceeded, "a job can be shared with at most ", kMostGuests, " tenants");
  }
  v1::JobEvent event;
  event.mutable_sharing();
  Log(std::move(event));
  Announce();
  if (id_ == 0) return absl::OkStatus();
  return WithContext(SaveGuests(), "the job's sharing has changed, but would go back in a crash");
}

}  // namespace eddy::server
