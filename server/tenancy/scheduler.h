// Shares the cores between tenants and their runs, and stops the runs that may not go on.
#ifndef EDDY_SERVER_TENANCY_SCHEDULER_H_
#define EDDY_SERVER_TENANCY_SCHEDULER_H_

#include <deque>
#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "kernels/run_control.h"

namespace eddy::server {

// An error once the caller has gone, or its deadline has passed. It is called from any thread, and must not block.
using Liveness = std::function<absl::Status()>;

// For how long a run may hold a core, in all. `name` says in an error whose limit it is.
struct TimeLimit {
  absl::Duration length = absl::InfiniteDuration();
  std::string_view name;
};

// A run computes only while it holds one of the permits. A free permit goes to the share that has had the least time of
// late, however many runs each has. Within a share, runs that are in their first time slice and runs that are past it
// likewise get equal time, and each kind takes turns. A run gives way after a time slice, or at once to one that is
// well behind.
//
// Thread-safe.
class Scheduler {
 public:
  class Run;

  // One tenant's place. It must outlive its runs, and is guarded by the scheduler's mutex.
  class Share {
   private:
    friend class Scheduler;
    struct Lane {
      absl::Duration clock;
      std::deque<Run*> waiting;
    };
    // A clock shows the time that was had, but is never far behind the foremost, so idling saves little up.
    absl::Duration clock_, total_;
    Lane fresh_, lasting_;
  };

  // One run, used by the run's own thread. It starts without a permit.
  class Run final : public kernels::RunControl {
   public:
    Run(Scheduler& scheduler, Share& share, Liveness liveness);
    ~Run() override;

    // Waits for a permit, unless the run is stopped first.
    absl::Status Acquire(TimeLimit limit = {});
    // For a wait that needs no core.
    void Release();

   private:
    friend class Scheduler;
    absl::Status Attend() override;

    Scheduler& scheduler_;
    Share& share_;
    const Liveness liveness_;
    // These are guarded by the scheduler's mutex.
    Share::Lane* lane_;
    TimeLimit limit_;
    absl::CondVar turn_;
    absl::Status stop_;
    bool has_permit_ = false;
    absl::Duration computed_, turn_began_, counted_until_;
  };

  struct Standing {
    absl::Duration computed;
    int64_t waiting;
  };

  explicit Scheduler(int permits);
  // No run may be left.
  ~Scheduler();

  Standing StandingOf(const Share& share);

 private:
#define EDDY_LOCKED ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_)
  void Watch();
  void Inspect(Run& run, absl::Duration now) EDDY_LOCKED;
  void Stop(Run& run, absl::Status why) EDDY_LOCKED;
  void Count(Run& run, absl::Duration now) EDDY_LOCKED;
  void Enqueue(Run& run) EDDY_LOCKED;
  void Dequeue(Run& run) EDDY_LOCKED;
  void TakeBackPermit(Run& run) EDDY_LOCKED;
  void GrantPermits() EDDY_LOCKED;
  void MakeWayFor(const Run& run) EDDY_LOCKED;
  absl::Status AwaitPermit(Run& run) EDDY_LOCKED;
#undef EDDY_LOCKED

  const size_t permits_;
  // How far a clock may be behind.
  const absl::Duration credit_;
  absl::Mutex mutex_;
  absl::CondVar wake_watcher_;
  absl::flat_hash_set<Run*> runs_ ABSL_GUARDED_BY(mutex_);
  std::vector<Run*> holders_ ABSL_GUARDED_BY(mutex_);
  // Those with runs that wait.
  std::vector<Share*> wanting_ ABSL_GUARDED_BY(mutex_);
  absl::Duration foremost_ ABSL_GUARDED_BY(mutex_);
  bool busy_ ABSL_GUARDED_BY(mutex_) = false;
  bool watcher_sleeps_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread watcher_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_SCHEDULER_H_
