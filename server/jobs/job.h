// A training job. training.proto says what its calls do.
#ifndef EDDY_SERVER_JOBS_JOB_H_
#define EDDY_SERVER_JOBS_JOB_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "server/jobs/archive.h"
#include "server/jobs/event_log.h"
#include "server/jobs/ledger.h"
#include "server/jobs/replica.h"
#include "server/jobs/rounds.h"

namespace eddy::server {

// One contribution, on its way in.
struct Offer {
  std::string request_id;
  // Of its content, if it has an id.
  uint32_t checksum = 0;
  // Empty if the caller has named none.
  v1::Contribution previous;
  double weight = 1;
  bool accumulates = false;
  // A batch is computed for the job's weights, and again if they move on too far.
  bool is_batch = false;
  // That of the weights for which a client found its gradients, if it has said.
  std::optional<int64_t> step;
  std::function<absl::StatusOr<training::Contribution>(const training::Weights&, int64_t key, runtime::Context&)>
      compute;
};

// Callers compute their own contributions. One thread of the job's does the steps and the evaluations, and another
// writes checkpoints. All work on copies of the state, which share its tensors, so the lock is held only to take a copy
// or to put a whole step in place.
//
// Whoever asks for it, what it computes and stores is at the expense of the tenant whose work made or loaded it.
//
// Thread-safe. No method may be called with a core held.
class Job {
 public:
  static constexpr std::string_view kKind = Archive::kKind;
  using Summary = v1::Job;
  using Pointer = std::shared_ptr<Job>;

  struct Start {
    training::NamedValues parameters, optimizer_state;
    JobData data;
    bool is_paused = false;
  };

  // The folder may be null. The carrier is null unless the server leads a group, whose members then get replicas.
  static absl::StatusOr<Pointer> Create(const Key& key, const v1::JobSpec& spec, Start start, StateFolder* folder,
                                        Carrier* carrier, Work& work);
  static absl::StatusOr<Pointer> Load(StateFolder& folder, ExampleReader& examples, Carrier* carrier, int64_t id,
                                      const Summary& summary, Work& work);
  // On one of those members. It forms the team, unless it fails before that.
  static absl::StatusOr<Pointer> Join(std::shared_ptr<Team> team, Replica replica, Work& work);
  ~Job() { Close(); }

  int64_t id() const { return id_; }
  const Course& course() const { return *course_; }
  Summary Summarize() const;

  // job.cc
  // After the steps of the rounds that are complete.
  absl::StatusOr<training::State> Read(Work& work);
  absl::Status Wait(std::optional<int64_t> step, Work& work);
  // Waits for some. There are none only once the job has ended.
  absl::StatusOr<v1::WatchJobResponse> EventsAfter(int64_t cursor, Work& work);
  // To paused, running or cancelled.
  absl::Status ChangeState(v1::Job::State wanted, Work& work);
  // Without a role, that tenant may no longer use it.
  absl::Status Share(const std::string& tenant, v1::Role role, Work& work);
  // Ends its threads. Calls that wait, and later ones, are told that it is deleted.
  void Close();
  static absl::Status Deleted(std::string_view name) {
    return Error(Reason::kNoSuchName, "the job ", Quoted(name), " has been deleted");
  }

  // job_contributions.cc
  absl::StatusOr<v1::Contribution> Contribute(const Offer& offer, Work& work);
  absl::StatusOr<v1::Contribution> Step(const std::string& request_id, const v1::Contribution& previous, Work& work);
  std::optional<v1::Contribution> LastContribution(std::string_view prefix) const;

  // job_checkpoints.cc
  absl::Status Checkpoint(const v1::Contribution& previous, Work& work);
  // For a server that stops: closes them, each with a last checkpoint. None can delay the others by computing.
  static void Shelve(absl::Span<const Pointer> jobs);

 private:
#define EDDY_LOCKED ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_)
  Job(const Work& owners, std::unique_ptr<Course> course, v1::Job status, training::State state);
  absl::Status Remember(const Cut& cut) EDDY_LOCKED;
  absl::Status StartThreads();
  void Interrupt();
  void StopThreads();

  bool is_running() const EDDY_LOCKED { return status_.state() == v1::Job::STATE_RUNNING; }
  bool has_ended() const EDDY_LOCKED { return !is_running() && status_.state() != v1::Job::STATE_PAUSED; }
  bool is_final() const EDDY_LOCKED {
    return status_.state() == v1::Job::STATE_SUCCEEDED || status_.state() == v1::Job::STATE_CANCELLED;
  }
  // It fails if the job is closed, or if the work is that of a guest who no longer has the role.
  absl::Status Await(Work& work, absl::FunctionRef<bool()> is_done, v1::Role role = v1::ROLE_RUN) EDDY_LOCKED;
  absl::Status CheckWelcome(const Tenant& tenant, v1::Role role) const EDDY_LOCKED;
  absl::Status AwaitCompleteRounds(Work& work) EDDY_LOCKED;
  absl::Status Refusal(std::string_view consequence) const EDDY_LOCKED;
  void Log(v1::JobEvent event) EDDY_LOCKED;
  void SetState(v1::Job::State state, const absl::Status& error = {}) EDDY_LOCKED;

  // Gives the first answer for an id that is known. Otherwise the caller has the id until it erases it from `pending_`.
  absl::StatusOr<std::optional<v1::Contribution>> ClaimId(const std::string& id, uint32_t checksum,
                                                          Work& work) EDDY_LOCKED;
  absl::Status CheckSurvives(const v1::Contribution& previous) const EDDY_LOCKED;
  absl::Status CheckTakesContributions() const EDDY_LOCKED;
  absl::StatusOr<training::Contribution> Compute(const Offer& offer, Rounds::Ticket ticket, Work& work) EDDY_LOCKED;
  absl::StatusOr<v1::Contribution> Record(const std::string& id, uint32_t checksum,
                                          std::optional<double> loss) EDDY_LOCKED;
  v1::Contribution AsOfNow(v1::Contribution contribution) const EDDY_LOCKED;
  void LogRejection(const std::string& id, const absl::Status& error) EDDY_LOCKED;

  // job_steps.cc. Each of these lets go of the lock while it computes, and gives up if it is interrupted meanwhile.
  void Train();
  bool is_evaluation_due() const EDDY_LOCKED;
  Work NewWork();
  absl::Status Evaluate() EDDY_LOCKED;
  void RecordEvaluation(const v1::EvaluationReport& report) EDDY_LOCKED;
  absl::Status Advance() EDDY_LOCKED;
  absl::Status SumOpenRound() EDDY_LOCKED;
  // Gives this server's part of a step. It is called without the lock.
  using Summing = absl::FunctionRef<absl::StatusOr<Team::Part>(const training::Weights&, Work&)>;
  absl::Status StepAlone(Summing sum) EDDY_LOCKED;
  absl::Status Unshare() EDDY_LOCKED;
  absl::Status Commit(training::Update update, const Team::Part& part, int64_t entries) EDDY_LOCKED;
  void Fail(const absl::Status& error) EDDY_LOCKED;
  void Finish() EDDY_LOCKED;

  // job_team.cc
  bool follows() const { return team_ != nullptr && !team_->leads(); }
  Course::Share share() const { return team_ != nullptr ? team_->share() : Course::Share(); }
  absl::Status Replicate(Carrier& carrier, const v1::JobSpec& spec, Work& work) EDDY_LOCKED;
  absl::Status StepWithTeam(Summing sum) EDDY_LOCKED;
  // Without a team these two do nothing.
  void Announce() EDDY_LOCKED;
  void AnnounceRound(int64_t step) EDDY_LOCKED;
  void Hear(const talk::Order& order);
  void Follow() EDDY_LOCKED;
  void FollowGuests(const v1::Job& leaders) EDDY_LOCKED;
  void FollowCheckpoints(const v1::Job& leaders) EDDY_LOCKED;

  // job_checkpoints.cc
  absl::StatusOr<Cut> MakeCut() const EDDY_LOCKED;
  // Without a state folder these do nothing. The first lets go of the lock while it writes.
  absl::Status SaveNow(const Liveness& liveness) EDDY_LOCKED;
  void SaveSoon() EDDY_LOCKED;
  absl::Status Save(Cut cut, const Liveness& liveness) ABSL_LOCKS_EXCLUDED(mutex_);
  void SaveInBackground();
  // Needs no checkpoint, so it works for a tenant whose disk quota is used up. It lets go of the lock too.
  absl::Status SaveGuests() EDDY_LOCKED;
  // For work that goes on until the job is deleted.
  Liveness UntilDeleted() const;
#undef EDDY_LOCKED

  Resources& resources_;
  Tenant& tenant_;
  const std::unique_ptr<Course> course_;
  // Null without a state folder.
  std::unique_ptr<Archive> archive_ ABSL_PT_GUARDED_BY(save_mutex_);
  int64_t id_ = 0;
  // Null unless it is replicated. It is set before any thread of the job's gets the lock.
  std::shared_ptr<Team> team_;

  absl::Mutex save_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  mutable absl::Mutex mutex_;
  absl::CondVar changed_, wake_saver_;
  v1::Job status_ ABSL_GUARDED_BY(mutex_);
  // An error only if the device has failed in the middle of a step.
  absl::StatusOr<training::State> state_ ABSL_GUARDED_BY(mutex_);
  Rounds rounds_ ABSL_GUARDED_BY(mutex_);
  Ledger ledger_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<std::string> pending_ ABSL_GUARDED_BY(mutex_);
  int64_t anonymous_ ABSL_GUARDED_BY(mutex_) = 0;
  // The step whose weights the latest new states were found from.
  int64_t states_seen_at_ ABSL_GUARDED_BY(mutex_) = 0;
  EventLog events_ ABSL_GUARDED_BY(mutex_);
  struct Saved {
    int64_t step = -1, contribution_count = 0, cursor = 0;
  } saved_ ABSL_GUARDED_BY(mutex_);
  std::optional<Cut> to_save_ ABSL_GUARDED_BY(mutex_);
  // The step of the last such cut.
  int64_t requested_step_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_failed_to_save_ ABSL_GUARDED_BY(mutex_) = false;
  // The last step that failed, and whether it always would.
  int64_t failed_step_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_hopeless_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t bad_batches_in_a_row_ ABSL_GUARDED_BY(mutex_) = 0;
  // The other replicas may have done the step already, so calls and the leader's orders wait for its outcome.
  bool is_voting_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<talk::Order::Standing> unheeded_ ABSL_GUARDED_BY(mutex_);
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;

  // These are also read without the lock, by work that may have to stop. Such work sets the first if its tenant has
  // been suspended; otherwise they change under the lock.
  std::atomic<bool> is_interrupted_ = false, is_over_ = false, is_deleted_ = false;
  std::thread trainer_, saver_;
};

// Lets go of a lock for as long as it lives.
class ABSL_SCOPED_LOCKABLE Unlocked {
 public:
  explicit Unlocked(absl::Mutex& mutex) __attribute__((release_capability(mutex))) : mutex_(mutex) { mutex_.unlock(); }
  ~Unlocked() ABSL_UNLOCK_FUNCTION() { mutex_.lock(); }

 private:
  absl::Mutex& mutex_;
};

// For a lambda that is called with the lock held.
#define EDDY_WITH_LOCK ABSL_NO_THREAD_SAFETY_ANALYSIS

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_JOB_H_
