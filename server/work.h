// One thread's use of the device and the cores, for a caller or for a job, at one tenant's expense.
#ifndef EDDY_SERVER_WORK_H_
#define EDDY_SERVER_WORK_H_

#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "server/resources.h"

namespace eddy::server {

// Used by one thread. It must not hold a core while it waits for another thread, or for the disk.
class Work {
 public:
  Work(Resources& resources, Tenant& tenant, Liveness liveness, kernels::Tier tier = kernels::Tier::kAutomatic)
      : resources_(resources), tenant_(tenant), liveness_(std::move(liveness)), tier_(tier) {}

  Resources& resources() const { return resources_; }
  Tenant& tenant() const { return tenant_; }
  const Liveness& liveness() const { return liveness_; }

  // For moving values about. Computing also needs a core.
  runtime::Context& context();
  absl::Status AcquireCore() { return run().Acquire(tenant_.run_time()); }
  // For work on a program rather than by it, which has a time limit of its own.
  absl::Status AcquireCoreToPrepare() { return run().Acquire(tenant_.load_time()); }
  void ReleaseCore() { run().Release(); }
  // Any other thread may then use the values that it has made.
  absl::Status Synchronize() { return context_.has_value() ? context_->stream().Synchronize() : absl::OkStatus(); }

  // Returns once `is_done` holds, or with an error once the work is no longer wanted. `is_done` may depend on the time.
  absl::Status Await(absl::Mutex& mutex, absl::CondVar& changed, absl::FunctionRef<bool()> is_done) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

 private:
  Scheduler::Run& run();

  Resources& resources_;
  Tenant& tenant_;
  const Liveness liveness_;
  const kernels::Tier tier_;
  std::optional<Scheduler::Run> run_;
  std::optional<runtime::Context> context_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_WORK_H_
