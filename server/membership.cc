#include "server/membership.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace eddy::server {

absl::Status AdaptSettings(const Group& group, ServerSettings& settings) {
  // Each job takes one of MPI's 65,535 communicators.
  constexpr int64_t kMostJobs = 60'000;
  const Neighbourhood neighbours = group.neighbourhood();
  for (std::optional<Address>* address : {&settings.listen, &settings.health_listen, &settings.metrics_listen}) {
    if (address->has_value() && (*address)->port != 0 && ((*address)->port += neighbours.position) > 65535)
      return absl::InvalidArgumentError(absl::StrCat("its port would be ", (*address)->port));
  }
  Limits& limits = settings.limits;
  if (!settings.are_threads_stated) limits.threads = std::max(limits.threads / neighbours.on_same_cores, 1);
  if (!settings.is_memory_limit_stated) limits.memory /= neighbours.size;
  limits.jobs = std::min(limits.jobs, kMostJobs);
  settings.device.turn = neighbours.position;
  if (!group.leads()) settings.state_dir.clear();
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Carrier>> ConnectDevices(Group& group, const Devices& devices) {
  EDDY_ASSIGN_OR_RETURN(const auto kinds, group.assembly().Gather(devices.gpu != nullptr ? "cuda" : "cpu"));
  EDDY_RETURN_IF_ERROR(RequireAlike("kind of device", kinds, [&](int rank) { return group.NameOf(rank); }));
  if (devices.gpu == nullptr) return std::make_unique<Carrier>(group);
  return Carrier::Make(group, devices.new_collective());
}

absl::StatusOr<std::string> ShareAddresses(Group& group, int port, const std::string& banner) {
  EDDY_ASSIGN_OR_RETURN(const std::vector<std::string> all, group.assembly().Gather(absl::StrCat(port, " ", banner)));
  std::vector<int> ports(all.size());
  std::string lines;
  for (size_t rank = 0; rank < all.size(); ++rank) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(all[rank], absl::MaxSplits(' ', 1));
    if (!absl::SimpleAtoi(parts.first, &ports[rank])) return absl::InternalError("a member has given no port");
    for (const std::string_view line : absl::StrSplit(parts.second, '\n', absl::SkipEmpty()))
      absl::StrAppend(&lines, rank == 0 ? "" : group.NameOf(static_cast<int>(rank)) + ": ", line, "\n");
  }
  group.set_ports(std::move(ports));
  // No client learns an address before every member can tell it the others'.
  EDDY_RETURN_IF_ERROR(group.assembly().Agree(absl::OkStatus()));
  return group.leads() ? lines : "";
}

}  // namespace eddy::server
