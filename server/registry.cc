#include "server/registry.h"

#include "absl/log/log.h"

namespace eddy::server {
namespace {

absl::Status AdmitJob(const Tenant& tenant, Quota::Usage usage) { return tenant.jobs.Admit(usage); }

template <typename T>
absl::Status AdmitName(const Tenant&, Quota::Usage usage) {
  constexpr int64_t kMostNames = 4096;
  if (usage.own <= kMostNames) return absl::OkStatus();
  return Error(Reason::kQuotaExceeded, "a tenant may have at most ", kMostNames, " ", T::kKind, "s; delete some");
}

}  // namespace

Registry::Registry(std::unique_ptr<StateFolder> opened)
    : folder(std::move(opened)),
      examples(folder.get()),
      programs(folder.get(), AdmitName<NamedProgram>,
               [this](auto&&... item) { return NamedProgram::Load(*folder, item...); }),
      datasets(folder.get(), AdmitName<NamedDataset>,
               [this](auto&&... item) { return NamedDataset::Load(examples, item...); }),
      jobs(folder.get(), AdmitJob, [this](auto&&... item) { return Job::Load(*folder, examples, item...); }) {}

absl::StatusOr<std::unique_ptr<Registry>> Registry::Open(const std::filesystem::path& path, Resources& resources) {
  std::unique_ptr<StateFolder> folder;
  if (!path.empty()) {
    EDDY_ASSIGN_OR_RETURN(folder, StateFolder::Open(path));
  }
  std::unique_ptr<Registry> registry(new Registry(std::move(folder)));
  EDDY_RETURN_IF_ERROR(registry->programs.Open());
  EDDY_RETURN_IF_ERROR(registry->datasets.Open());
  EDDY_RETURN_IF_ERROR(registry->jobs.Open());
  registry->resumer_ = std::thread(&Registry::Resume, registry.get(), std::ref(resources));
  return registry;
}

Registry::~Registry() {
  is_closing_ = true;
  if (resumer_.joinable()) resumer_.join();
  Job::Shelve(jobs.InMemory());
}

void Registry::Resume(Resources& resources) {
  for (const Catalog<Job>::Listed& each : jobs.List({}, [](const Key&) { return true; })) {
    Tenant& tenant = resources.tenants.Named(each.key.owner);
    if (each.summary.state() != v1::Job::STATE_RUNNING || !tenant.is_active() || is_closing_) continue;
    Work work(resources, tenant, [this] { return is_closing_ ? absl::CancelledError() : absl::OkStatus(); });
    if (const absl::Status status = jobs.Find(each.key, work).status(); !status.ok() && !is_closing_)
      LOG(ERROR) << status.message();
  }
}

}  // namespace eddy::server
