#include "server/tenancy/tenant.h"

#include <algorithm>
#include <utility>

#include "google/protobuf/util/time_util.h"

namespace eddy::server {
namespace {

using google::protobuf::util::TimeUtil;

// These are beside the memory limit, for all tenants together.
constexpr int64_t kTransitBytes = int64_t{64} << 20, kReplayBytes = int64_t{64} << 20;
// On a busy machine, the threads of many calls that have been answered may be waiting for their turn to end.
constexpr int64_t kSpareAnswers = 64;

}  // namespace

Totals::Totals(const Limits& limits)
    : limits(limits),
      memory(limits.memory),
      transit(kTransitBytes),
      overdraft(kNoLimit),
      disk{"bytes on disk", "--disk_limit", limits.disk},
      handles{"handles", "--max_handles", limits.handles},
      jobs{"jobs", "--max_jobs", limits.jobs},
      calls{"calls at a time", "--max_calls", limits.calls},
      answers{"answers at a time", "--max_calls", limits.calls + kSpareAnswers} {}

Tenant::Tenant(std::string name, Totals& totals, kernels::Account::Isolation isolation)
    : name(std::move(name)),
      memory(0, totals.memory, isolation),
      transit(0, totals.transit, isolation),
      overdraft(kNoLimit, totals.overdraft, isolation),
      disk(totals.disk),
      jobs(totals.jobs),
      handle_count(totals.handles),
      calls(totals.calls),
      answers(totals.answers),
      handles(absl::ToChronoNanoseconds(totals.limits.lease), handle_count, memory),
      replays(absl::ToChronoNanoseconds(totals.limits.lease)),
      totals_(totals) {}

void Tenant::Configure(const v1::Quotas& quotas, int64_t tenant_count) {
  const auto part = [&](int64_t whole, bool is_stated, int64_t stated) {
    if (is_stated) return std::min(stated, whole);
    return tenant_count == 1 || whole == kNoLimit ? whole : whole - whole / 2;
  };
  const Limits& limits = totals_.limits;
  memory.set_limit(part(limits.memory, quotas.has_memory_bytes(), quotas.memory_bytes()));
  disk.set_limit(part(limits.disk, quotas.has_disk_bytes(), quotas.disk_bytes()));
  handle_count.set_limit(part(limits.handles, quotas.has_handles(), quotas.handles()));
  jobs.set_limit(part(limits.jobs, quotas.has_jobs(), quotas.jobs()));
  calls.set_limit(part(limits.calls, quotas.has_calls(), quotas.calls()));
  answers.set_limit(calls.limit() + kSpareAnswers);
  transit.set_limit(tenant_count == 1 ? kTransitBytes : kTransitBytes / 4);
  replays.SetCapacity(kReplayBytes / tenant_count);
  run_time_ = std::min(absl::ToInt64Nanoseconds(limits.run_time),
                       quotas.has_run_time() ? TimeUtil::DurationToNanoseconds(quotas.run_time()) : kNoLimit);
  is_active_ = true;
}

v1::Quotas Tenant::quotas() const {
  v1::Quotas quotas;
  quotas.set_memory_bytes(memory.limit());
  if (disk.limit() != kNoLimit) quotas.set_disk_bytes(disk.limit());
  quotas.set_handles(handle_count.limit());
  quotas.set_jobs(jobs.limit());
  quotas.set_calls(calls.limit());
  if (const int64_t time = run_time_; time != kNoLimit)
    *quotas.mutable_run_time() = TimeUtil::NanosecondsToDuration(time);
  return quotas;
}

TimeLimit Tenant::run_time() const {
  const absl::Duration length = absl::Nanoseconds(run_time_.load());
  return {length, length < totals_.limits.run_time ? "the tenant's quota of run time"
                                                   : "the server's limit on run time (--max_run_time)"};
}

TimeLimit Tenant::load_time() const {
  const TimeLimit any = run_time();
  if (any.length < totals_.limits.load_time) return any;
  return {totals_.limits.load_time, "the server's limit on preparing a program (--max_load_time)"};
}

}  // namespace eddy::server
