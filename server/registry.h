// All that callers keep under names.
#ifndef EDDY_SERVER_REGISTRY_H_
#define EDDY_SERVER_REGISTRY_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <thread>

#include "server/jobs/job.h"
#include "server/named/named_dataset.h"
#include "server/named/named_program.h"

namespace eddy::server {

// Thread-safe. It resumes the running jobs of listed tenants in the background, and saves all jobs when it is
// destroyed.
class Registry {
 public:
  // Without a path, nothing outlasts it. The resources must outlive it.
  static absl::StatusOr<std::unique_ptr<Registry>> Open(const std::filesystem::path& path, Resources& resources);
  // No call may be under way.
  ~Registry();

  // It may be null.
  const std::unique_ptr<StateFolder> folder;
  ExampleReader examples;
  Catalog<NamedProgram> programs;
  Catalog<NamedDataset> datasets;
  Catalog<Job> jobs;

 private:
  explicit Registry(std::unique_ptr<StateFolder> opened);
  void Resume(Resources& resources);

  std::atomic<bool> is_closing_ = false;
  std::thread resumer_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_REGISTRY_H_
