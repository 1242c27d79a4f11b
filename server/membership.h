// What it takes to start a server as a member of a group.
#ifndef EDDY_SERVER_MEMBERSHIP_H_
#define EDDY_SERVER_MEMBERSHIP_H_

#include <memory>
#include <string>

#include "server/group/carrier.h"
#include "server/settings.h"

namespace eddy::server {

// All members have the same flags. This gives each its own ports, and its share of a machine that has several.
absl::Status AdaptSettings(const Group& group, ServerSettings& settings);

// All members call these two together. The first fails unless they have one kind of device.
absl::StatusOr<std::unique_ptr<Carrier>> ConnectDevices(Group& group, const Devices& devices);
// `banner` says where this member listens. Returns the lines to print, which are every member's on the leader, and none
// on the others.
absl::StatusOr<std::string> ShareAddresses(Group& group, int port, const std::string& banner);

}  // namespace eddy::server

#endif  // EDDY_SERVER_MEMBERSHIP_H_
