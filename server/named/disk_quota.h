// Writing to the state folder within a tenant's quota.
#ifndef EDDY_SERVER_NAMED_DISK_QUOTA_H_
#define EDDY_SERVER_NAMED_DISK_QUOTA_H_

#include <cstddef>

#include "server/state/state_folder.h"
#include "server/work.h"

namespace eddy::server {

// It should live until a transaction has named the file, and no longer, since the folder counts it from then on.
struct NewFile {
  Quota::Claim room;
  StateFolder::Pin pin;
};

// Room for so many more bytes, until the folder counts them.
absl::StatusOr<Quota::Claim> ClaimDisk(StateFolder& folder, size_t bytes, Tenant& tenant);

// Writes nothing unless the work's tenant has room for the tensors, and for `record_bytes` of entries beside them.
absl::StatusOr<NewFile> WriteWithinQuota(StateFolder& folder, const Tensors& tensors, size_t record_bytes, Work& work);

}  // namespace eddy::server

#endif  // EDDY_SERVER_NAMED_DISK_QUOTA_H_
