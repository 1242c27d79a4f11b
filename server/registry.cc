#include "server/registry.h"

#include <openssl/sha.h>

#include "absl/log/log.h"
#include "absl/strings/escaping.h"

namespace eddy::server {

Registry::Registry(std::unique_ptr<StateFolder> opened)
    : folder(std::move(opened)),
      examples(folder.get()),
      programs(folder.get(), [this](auto&&... item) { return NamedProgram::Load(*folder, item...); }),
      datasets(folder.get(), [this](auto&&... item) { return NamedDataset::Load(examples, item...); }),
      jobs(folder.get(), [this](auto&&... item) { return Job::Load(*folder, examples, item...); }) {}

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
  for (const Job::Pointer& job : jobs.InMemory()) job->Shelve();
}

void Registry::Resume(Resources& resources) {
  for (const Catalog<Job>::Listed& each : jobs.List({}, [](const Key&) { return true; })) {
    if (each.summary.state() != v1::Job::STATE_RUNNING || is_closing_) continue;
    Work work(resources, [this] { return is_closing_ ? absl::CancelledError() : absl::OkStatus(); });
    if (const absl::Status status = jobs.Find(each.key, work).status(); !status.ok() && !is_closing_)
      LOG(ERROR) << status.message();
  }
}

Key Registry::KeyOf(std::string_view owner, std::string_view name) {
  if (owner.empty()) return {"", std::string(name)};
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(owner.data()), owner.size(), digest);
  return {"sha256:" + absl::BytesToHexString({reinterpret_cast<const char*>(digest), sizeof(digest)}),
          std::string(name)};
}

}  // namespace eddy::server
