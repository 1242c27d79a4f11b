#include "server/work.h"

#include "core/ir/error.h"

namespace eddy::server {

Scheduler::Run& Work::run() {
  if (!run_.has_value()) run_.emplace(resources_.scheduler, tenant_.share, liveness_);
  return *run_;
}

runtime::Context& Work::context() {
  if (!context_.has_value()) {
    resources_.active.store(true, std::memory_order_relaxed);
    context_.emplace(resources_.device, resources_.host_memory, tenant_.memory, run());
    context_->stream().set_tier(tier_);
  }
  return *context_;
}

absl::Status Work::Await(absl::Mutex& mutex, absl::CondVar& changed, absl::FunctionRef<bool()> is_done) const {
  while (!is_done()) {
    EDDY_RETURN_IF_ERROR(liveness_());
    changed.WaitWithTimeout(&mutex, absl::Milliseconds(20));
  }
  return absl::OkStatus();
}

}  // namespace eddy::server
