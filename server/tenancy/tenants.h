// All tenants, and how a caller proves to be one.
#ifndef EDDY_SERVER_TENANCY_TENANTS_H_
#define EDDY_SERVER_TENANCY_TENANTS_H_

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "server/tenancy/tenant.h"

namespace eddy::server {

// Who a caller is.
struct Identity {
  // An error once the credential has been withdrawn, or changed.
  absl::Status CheckValid() const;

  Tenant& tenant;
  const v1::Role role;
  std::atomic<bool> is_revoked = false;
};

// PERMISSION_DENIED unless the one role includes the other, which `action` needs. None includes ROLE_UNSPECIFIED.
absl::Status RequireRole(v1::Role held, v1::Role needed, std::string_view action);

// Thread-safe. A tenant, once made, lives as long as this does.
class Tenants {
 public:
  using Caller = std::shared_ptr<const Identity>;

  // Unless it `asks_for_credentials`, every caller is an admin of the tenant "default". Otherwise nobody is known until
  // it is configured.
  Tenants(const Limits& limits, bool asks_for_credentials);
  ~Tenants();

  // For a roster that ParseRoster has passed. It takes the place of the last.
  void Configure(const v1::TenantsFile& roster);

  // Null if it asks for credentials.
  const Caller& anyone() const { return anyone_; }
  // From the value of an `authorization` header.
  absl::StatusOr<Caller> ByToken(std::string_view authorization) const;
  // From the names in a certificate that has been verified.
  absl::StatusOr<Caller> ByCertificate(absl::Span<const std::string_view> names) const;

  // One that is not listed is suspended.
  Tenant& Named(const std::string& name);
  std::vector<Tenant*> All() const;
  const Totals& totals() const { return totals_; }

 private:
  // By digest, or by name.
  using Credentials = std::map<std::string, std::shared_ptr<Identity>, std::less<>>;

  Tenant& FindOrAdd(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Totals totals_;
  const kernels::Account::Isolation isolation_;
  Caller anyone_;
  mutable absl::Mutex mutex_;
  std::map<std::string, std::unique_ptr<Tenant>> tenants_ ABSL_GUARDED_BY(mutex_);
  Credentials tokens_ ABSL_GUARDED_BY(mutex_), certificates_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_TENANTS_H_
