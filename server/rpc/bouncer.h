// Ends the calls of credentials that have been withdrawn.
#ifndef EDDY_SERVER_RPC_BOUNCER_H_
#define EDDY_SERVER_RPC_BOUNCER_H_

#include <thread>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "grpcpp/server_context.h"
#include "server/tenancy/tenants.h"

namespace eddy::server {

// A call that computes or waits within the server finds out for itself, and says why it ends. One that waits for its
// caller to send or to read cannot, so it is cancelled once the others have had their time. Thread-safe.
class Bouncer {
 public:
  // The call is watched for as long as this lives.
  class Admission {
   public:
    Admission(Bouncer& bouncer, const grpc::ServerContextBase& context, const Identity& caller);
    Admission(const Admission&) = delete;
    Admission& operator=(const Admission&) = delete;
    ~Admission();

   private:
    friend class Bouncer;

    Bouncer& bouncer_;
    const grpc::ServerContextBase& context_;
    const Identity& caller_;
    bool was_revoked_ = false;
  };

  Bouncer() : thread_([this] { Patrol(); }) {}
  ~Bouncer();

 private:
  void Patrol();

  absl::Mutex mutex_;
  absl::flat_hash_set<Admission*> admitted_ ABSL_GUARDED_BY(mutex_);
  absl::Notification closing_;
  std::thread thread_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_BOUNCER_H_
