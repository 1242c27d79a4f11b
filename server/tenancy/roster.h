// The text of a tenants file.
#ifndef EDDY_SERVER_TENANCY_ROSTER_H_
#define EDDY_SERVER_TENANCY_ROSTER_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "eddy/v1/tenants.pb.h"

namespace eddy::server {

absl::Status CheckTenantName(std::string_view name);

// Digests come in lower case. No error repeats a value, which might be a token that was put there by mistake.
absl::StatusOr<v1::TenantsFile> ParseRoster(std::string_view text);

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_ROSTER_H_
