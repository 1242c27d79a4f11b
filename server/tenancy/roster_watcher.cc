#include "server/tenancy/roster_watcher.h"

#include "absl/log/log.h"
#include "server/small_file.h"
#include "server/tenancy/roster.h"

namespace eddy::server {

absl::StatusOr<std::unique_ptr<RosterWatcher>> RosterWatcher::Start(std::string path, Tenants& tenants) {
  std::unique_ptr<RosterWatcher> watcher(new RosterWatcher(std::move(path), tenants));
  absl::StatusOr<std::string> text = ReadSmallFile(watcher->path_);
  EDDY_RETURN_IF_ERROR(watcher->Apply(text));
  watcher->thread_ = std::thread(&RosterWatcher::Watch, watcher.get(), std::move(text));
  return watcher;
}

RosterWatcher::~RosterWatcher() {
  closing_.Notify();
  if (thread_.joinable()) thread_.join();
}

absl::Status RosterWatcher::Apply(const absl::StatusOr<std::string>& text) {
  const absl::StatusOr<v1::TenantsFile> roster = text.ok() ? ParseRoster(*text) : text.status();
  if (roster.ok()) tenants_.Configure(*roster);
  is_current_ = roster.ok();
  return WithContext(roster.status(), "cannot use --tenants " + Quoted(path_));
}

void RosterWatcher::Watch(absl::StatusOr<std::string> applied) {
  absl::StatusOr<std::string> seen = applied;
  while (!closing_.WaitForNotificationWithTimeout(absl::Milliseconds(250))) {
    // The first part of a file that is being written may be a whole roster, so it must have stood still.
    const absl::StatusOr<std::string> before = std::exchange(seen, ReadSmallFile(path_));
    if (seen != before || seen == applied) continue;
    applied = seen;
    if (const absl::Status status = Apply(applied); status.ok()) {
      LOG(INFO) << "the tenants have been read again";
    } else {
      LOG(ERROR) << status.message() << "; the tenants stay as they were";
    }
  }
}

}  // namespace eddy::server
