#include "server/named/disk_quota.h"

namespace eddy::server {

absl::StatusOr<Quota::Claim> ClaimDisk(StateFolder& folder, size_t bytes, Tenant& tenant) {
  if (tenant.disk.limit() == kNoLimit) return Quota::Claim();
  // The claim comes first, so that of two writers at least one sees the other.
  EDDY_ASSIGN_OR_RETURN(Quota::Claim room, tenant.disk.Take(static_cast<int64_t>(bytes)));
  EDDY_ASSIGN_OR_RETURN(auto held, folder.BytesHeld());
  Quota::Usage usage = {.own = held[tenant.name], .all = 0};
  for (const auto& [owner, each] : held) usage.all += each;
  EDDY_RETURN_IF_ERROR(tenant.disk.Admit(usage));
  return room;
}

absl::StatusOr<NewFile> WriteWithinQuota(StateFolder& folder, const Tensors& tensors, size_t record_bytes, Work& work) {
  size_t bytes = record_bytes;
  for (const auto& [name, tensor] : tensors) bytes += name.size() + tensor.bytes();
  NewFile file;
  EDDY_ASSIGN_OR_RETURN(file.room, ClaimDisk(folder, bytes, work.tenant()));
  EDDY_ASSIGN_OR_RETURN(file.pin, folder.Write(tensors, work.context()));
  return file;
}

}  // namespace eddy::server
