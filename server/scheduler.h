// Shares the cores between runs, and stops the runs that nobody waits for any more.
#ifndef EDDY_SERVER_SCHEDULER_H_
#define EDDY_SERVER_SCHEDULER_H_

#include <deque>
#include <functional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "kernels/run_control.h"

namespace eddy::server {

// An error once the caller has gone, or its deadline has passed. It is called from any thread, and must not block.
using Liveness = std::function<absl::Status()>;

// Thread-safe. A run computes only while it holds one of the permits. While others wait it gives its permit up after a
// time slice, and goes to the back of the queue.
class Scheduler {
 public:
  // One run, used by the run's own thread. It starts without a permit.
  class Run final : public kernels::RunControl {
   public:
    Run(Scheduler& scheduler, Liveness liveness);
    ~Run() override;

    // Waits for a permit, unless the run is stopped first.
    absl::Status Acquire();
    // For a wait that needs no core.
    void Release();

   private:
    friend class Scheduler;
    absl::Status Attend() override;

    Scheduler& scheduler_;
    const Liveness liveness_;
    // These are guarded by the scheduler's mutex.
    absl::CondVar turn_;
    absl::Status stop_;
    bool has_permit_ = false;
    absl::Time since_;
  };

  explicit Scheduler(int permits);
  // No run may be left.
  ~Scheduler();

 private:
  void Watch();
  void Inspect(Run& run, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status AwaitPermit(Run& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PassOnPermit(Run& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  absl::CondVar wake_watcher_;
  int free_permits_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<Run*> runs_ ABSL_GUARDED_BY(mutex_);
  std::deque<Run*> waiting_ ABSL_GUARDED_BY(mutex_);
  bool busy_ ABSL_GUARDED_BY(mutex_) = false;
  bool watcher_sleeps_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread watcher_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_SCHEDULER_H_
