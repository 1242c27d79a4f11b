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

Registry::Registry(std::unique_ptr<StateFolder> opened, Carrier* carrier, Resources& resources)
    : carrier(carrier),
      folder(std::move(opened)),
      examples(folder.get()),
      programs(folder.get(), AdmitName<NamedProgram>,
               [this](auto&&... item) { return NamedProgram::Load(*folder, item...); }),
      datasets(folder.get(), AdmitName<NamedDataset>,
               [this](auto&&... item) { return NamedDataset::Load(examples, item...); }),
      jobs(folder.get(), AdmitJob,
           [this](auto&&... item) { return Job::Load(*folder, examples, this->carrier, item...); }),
      resources_(resources) {}

absl::StatusOr<std::unique_ptr<Registry>> Registry::Open(const std::filesystem::path& path, Carrier* carrier,
                                                         Resources& resources) {
  std::unique_ptr<StateFolder> folder;
  if (!path.empty()) {
    EDDY_ASSIGN_OR_RETURN(folder, StateFolder::Open(path));
  }
  std::unique_ptr<Registry> registry(new Registry(std::move(folder), carrier, resources));
  EDDY_RETURN_IF_ERROR(registry->programs.Open());
  EDDY_RETURN_IF_ERROR(registry->datasets.Open());
  EDDY_RETURN_IF_ERROR(registry->jobs.Open());
  if (carrier != nullptr && !carrier->group().leads())
    registry->replicas_ = std::make_unique<Replicas>(*carrier, registry->jobs, resources);
  return registry;
}

Registry::~Registry() {
  is_closing_ = true;
  if (resumer_.joinable()) resumer_.join();
  replicas_ = nullptr;
  Job::Shelve(jobs.InMemory());
}

absl::Status Registry::Resume() {
  if (group() == nullptr) {
    resumer_ = std::thread(&Registry::LoadUnfinishedJobs, this);
    return absl::OkStatus();
  }
  EDDY_RETURN_IF_ERROR(group()->assembly().Agree(absl::OkStatus()));
  if (group()->leads()) LoadUnfinishedJobs();
  return group()->assembly().Agree(absl::OkStatus());
}

void Registry::LoadUnfinishedJobs() {
  for (const Catalog<Job>::Listed& each : jobs.List({}, [](const Key&) { return true; })) {
    Tenant& tenant = resources_.tenants.Named(each.key.owner);
    const v1::Job::State state = each.summary.state();
    const bool is_wanted = state == v1::Job::STATE_RUNNING || (state == v1::Job::STATE_PAUSED && group() != nullptr);
    if (!is_wanted || !tenant.is_active() || is_closing_) continue;
    Work work(resources_, tenant, [this] { return is_closing_ ? absl::CancelledError() : absl::OkStatus(); });
    if (const absl::Status status = jobs.Find(each.key, work).status(); !status.ok() && !is_closing_)
      LOG(ERROR) << status.message();
  }
}

}  // namespace eddy::server
