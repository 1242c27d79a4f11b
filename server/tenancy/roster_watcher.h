// Keeps the tenants as a file has them.
#ifndef EDDY_SERVER_TENANCY_ROSTER_WATCHER_H_
#define EDDY_SERVER_TENANCY_ROSTER_WATCHER_H_

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "absl/synchronization/notification.h"
#include "server/tenancy/tenants.h"

namespace eddy::server {

// It reads the file by its name again and again, which also notices a link that is switched, as Kubernetes does. A file
// that is missing or wrong changes nothing, and is logged.
class RosterWatcher {
 public:
  // Fails if the file is wrong now. The tenants must outlive it.
  static absl::StatusOr<std::unique_ptr<RosterWatcher>> Start(std::string path, Tenants& tenants);
  ~RosterWatcher();

  // False while the file is wrong.
  bool is_current() const { return is_current_; }

 private:
  RosterWatcher(std::string path, Tenants& tenants) : path_(std::move(path)), tenants_(tenants) {}
  absl::Status Apply(const absl::StatusOr<std::string>& text);
  void Watch(absl::StatusOr<std::string> applied);

  const std::string path_;
  Tenants& tenants_;
  std::atomic<bool> is_current_ = true;
  absl::Notification closing_;
  std::thread thread_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_ROSTER_WATCHER_H_
