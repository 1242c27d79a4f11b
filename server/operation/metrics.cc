#include "server/operation/metrics.h"

#include <unistd.h>

#include <fstream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "server/registry.h"
#include "server/version.h"

namespace eddy::server {
namespace {

int64_t ResidentBytes() {
  int64_t pages = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

// What is read off the server at each scrape.
class Readings final : public prometheus::Collectable {
 public:
  explicit Readings(Metrics::Sources sources) : sources_(std::move(sources)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry readings;
    ReadServer(readings);
    ReadTenants(readings);
    ReadJobs(readings);
    return readings.Collect();
  }

 private:
  static prometheus::Gauge& Gauge(prometheus::Registry& readings, const char* name, const char* help,
                                  const prometheus::Labels& labels = {}) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(readings).Add(labels);
  }

  void ReadServer(prometheus::Registry& readings) const {
    Resources& resources = sources_.resources;
    Gauge(readings, "eddy_build_info", "The version and the device.",
          {{"version", std::string(kVersion)}, {"device", std::string(resources.device.name())}})
        .Set(1);
    Gauge(readings, "eddy_threads", "How many runs may compute at once.").Set(resources.limits.threads);
    Gauge(readings, "eddy_memory_limit_bytes", "The memory that all tenants may use.").Set(resources.limits.memory);
    Gauge(readings, "eddy_tenants_file_current", "0 while the tenants file cannot be used.")
        .Set(sources_.are_tenants_current());
    Gauge(readings, "process_resident_memory_bytes", "Resident memory.").Set(ResidentBytes());
  }

  void ReadTenants(prometheus::Registry& readings) const {
    absl::StatusOr<absl::flat_hash_map<std::string, int64_t>> disk;
    if (sources_.registry.folder != nullptr) disk = sources_.registry.folder->BytesHeld();
    for (const Tenant* tenant : sources_.resources.tenants.All()) {
      const prometheus::Labels labels = {{"tenant", tenant->name}};
      const auto set = [&](const char* name, const char* help, int64_t value) {
        Gauge(readings, name, help, labels).Set(value);
      };
      const Scheduler::Standing standing = sources_.resources.scheduler.StandingOf(tenant->share);
      set("eddy_memory_used_bytes", "The memory that is charged to a tenant.", tenant->memory.used());
      set("eddy_memory_quota_bytes", "The most that may be.", tenant->memory.limit());
      set("eddy_handles", "The handles that a tenant holds.", tenant->handle_count.used());
      set("eddy_calls_in_progress", "Calls that run, wait or stream.", tenant->calls.used() + tenant->answers.used());
      set("eddy_runs_waiting", "Runs that wait for a core.", standing.waiting);
      if (disk.ok()) set("eddy_disk_used_bytes", "What a tenant has in the state folder.", (*disk)[tenant->name]);
      prometheus::BuildCounter()
          .Name("eddy_compute_seconds_total")
          .Help("For how long a tenant's runs have held cores.")
          .Register(readings)
          .Add(labels)
          .Increment(absl::ToDoubleSeconds(standing.computed));
    }
  }

  void ReadJobs(prometheus::Registry& readings) const {
    for (const auto& [key, job, error] : sources_.registry.jobs.List({}, [](const Key&) { return true; })) {
      const std::string_view state = v1::Job::State_Name(error.ok() ? job.state() : v1::Job::STATE_FAILED);
      Gauge(readings, "eddy_jobs", "Jobs, by their state.",
            {{"tenant", key.owner}, {"state", absl::AsciiStrToLower(absl::StripPrefix(state, "STATE_"))}})
          .Increment();
      Gauge(readings, "eddy_jobs_with_checkpoint_error", "Jobs whose last checkpoint failed.", {{"tenant", key.owner}})
          .Increment(job.has_checkpoint_error());
    }
  }

  const Metrics::Sources sources_;
};

class ExposedMetrics final : public Metrics {
 public:
  ExposedMetrics(const std::string& address, const Sources& sources)
      : readings_(std::make_shared<Readings>(sources)),
        exposer_({"listening_ports", address, "num_threads", "2", "request_timeout_ms", "5000"}) {
    exposer_.RegisterCollectable(counts_);
    exposer_.RegisterCollectable(readings_);
  }

  int port() const override { return exposer_.GetListeningPorts().at(0); }

  void Count(const CallRecord& call) override {
    const std::string method(call.method), code = absl::StatusCodeToString(call.status.code());
    calls_.Add({{"tenant", std::string(call.tenant)}, {"method", method}, {"code", code}}).Increment();
    seconds_.Add({{"method", method}}, bounds_).Observe(absl::ToDoubleSeconds(call.time));
  }

 private:
  const prometheus::Histogram::BucketBoundaries bounds_ = {1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 60};
  const std::shared_ptr<prometheus::Registry> counts_ = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>& calls_ =
      prometheus::BuildCounter().Name("eddy_calls_total").Help("Calls that have ended.").Register(*counts_);
  prometheus::Family<prometheus::Histogram>& seconds_ =
      prometheus::BuildHistogram().Name("eddy_call_seconds").Help("How long calls took.").Register(*counts_);
  const std::shared_ptr<Readings> readings_;
  prometheus::Exposer exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metrics>> Metrics::Start(const std::string& address, const Sources& sources) {
  try {
    return std::make_unique<ExposedMetrics>(address, sources);
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", Printable(address),
                                               ": the port is in use, or the address is not this machine's"));
  }
}

}  // namespace eddy::server
