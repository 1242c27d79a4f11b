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
#include "server/replicas.h"

namespace eddy::server {

// Thread-safe. It saves all jobs when it is destroyed.
class Registry {
 public:
  // Without a path, nothing outlasts it. The carrier is null unless the server is in a group. It and the resources must
  // outlive it.
  static absl::StatusOr<std::unique_ptr<Registry>> Open(const std::filesystem::path& path, Carrier* carrier,
                                                        Resources& resources);
  // No call may be under way.
  ~Registry();

  // Resumes the running jobs of listed tenants, in the background. All members of a group call it together, and it
  // returns once they have those, and the paused ones too.
  absl::Status Resume();

  // Each of these may be null.
  Group* group() const { return carrier != nullptr ? &carrier->group() : nullptr; }
  Carrier* const carrier;
  const std::unique_ptr<StateFolder> folder;
  ExampleReader examples;
  Catalog<NamedProgram> programs;
  Catalog<NamedDataset> datasets;
  Catalog<Job> jobs;

 private:
  Registry(std::unique_ptr<StateFolder> opened, Carrier* carrier, Resources& resources);
  void LoadUnfinishedJobs();

  Resources& resources_;
  std::unique_ptr<Replicas> replicas_;
  std::atomic<bool> is_closing_ = false;
  std::thread resumer_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_REGISTRY_H_
