#include "server/rpc/bouncer.h"

#include <utility>

namespace eddy::server {

Bouncer::Admission::Admission(Bouncer& bouncer, const grpc::ServerContextBase& context, const Identity& caller)
    : bouncer_(bouncer), context_(context), caller_(caller) {
  absl::MutexLock lock(bouncer_.mutex_);
  bouncer_.admitted_.insert(this);
}

Bouncer::Admission::~Admission() {
  absl::MutexLock lock(bouncer_.mutex_);
  bouncer_.admitted_.erase(this);
}

Bouncer::~Bouncer() {
  closing_.Notify();
  thread_.join();
}

void Bouncer::Patrol() {
  while (!closing_.WaitForNotificationWithTimeout(absl::Seconds(1))) {
    absl::MutexLock lock(mutex_);
    for (Admission* each : admitted_) {
      if (std::exchange(each->was_revoked_, each->caller_.is_revoked)) each->context_.TryCancel();
    }
  }
}

}  // namespace eddy::server
