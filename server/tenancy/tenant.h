// One of those who share the server: its quotas, and what it holds within them.
#ifndef EDDY_SERVER_TENANCY_TENANT_H_
#define EDDY_SERVER_TENANCY_TENANT_H_

#include <atomic>
#include <string>

#include "eddy/v1/tenants.pb.h"
#include "kernels/account.h"
#include "server/tenancy/handle_store.h"
#include "server/tenancy/limits.h"
#include "server/tenancy/quota.h"
#include "server/tenancy/replay_cache.h"
#include "server/tenancy/scheduler.h"

namespace eddy::server {

// The server's side of each quota.
struct Totals {
  explicit Totals(const Limits& limits);

  const Limits limits;
  kernels::Account memory, transit, overdraft;
  Quota::Whole disk, handles, jobs, calls, answers;
};

// Thread-safe. It may do nothing until it is configured.
class Tenant {
 public:
  Tenant(std::string name, Totals& totals, kernels::Account::Isolation isolation);

  // For one of so many tenants. TenantsFile says what it has where the quotas are silent.
  void Configure(const v1::Quotas& quotas, int64_t tenant_count);
  // For one that is no longer listed. It keeps what it has.
  void Suspend() { is_active_ = false; }

  bool is_active() const { return is_active_; }
  v1::Quotas quotas() const;
  TimeLimit run_time() const;
  // For loading, splitting and printing programs.
  TimeLimit load_time() const;

  const std::string name;
  kernels::Account memory;
  // For messages. It is small, and spares `memory`, so that a tenant that has used all of that can still free some.
  kernels::Account transit;
  // For what the last part of a job's step needs for a moment, which must not be refused.
  kernels::Account overdraft;
  // The state folder and the catalog of jobs count for themselves, so the first two hold claims only on what is to
  // come.
  Quota disk, jobs, handle_count, calls;
  // For the calls that have only their last message left to send.
  Quota answers;
  HandleStore handles;
  ReplayCache replays;
  Scheduler::Share share;

 private:
  const Totals& totals_;
  // In nanoseconds.
  std::atomic<int64_t> run_time_ = kNoLimit;
  std::atomic<bool> is_active_ = false;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_TENANT_H_
