#include "server/tenancy/tenants.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace eddy::server {

absl::Status Identity::CheckValid() const {
  return is_revoked ? Error(Reason::kUnauthenticated, "the credential has been withdrawn or changed")
                    : absl::OkStatus();
}

absl::Status RequireRole(v1::Role held, v1::Role needed, std::string_view action) {
  if (needed != v1::ROLE_UNSPECIFIED && held >= needed) return absl::OkStatus();
  const auto name = [](v1::Role role) {
    return absl::AsciiStrToLower(absl::StripPrefix(v1::Role_Name(role), "ROLE_"));
  };
  return Error(Reason::kPermissionDenied, action, " needs the role ", name(needed), ", and the caller has ",
               name(held));
}

Tenants::Tenants(const Limits& limits, bool asks_for_credentials)
    : totals_(limits),
      isolation_(asks_for_credentials ? kernels::Account::Isolation::kCleared : kernels::Account::Isolation::kNone) {
  if (asks_for_credentials) return;
  Tenant& only = Named("default");
  only.Configure({}, 1);
  anyone_ = std::make_shared<const Identity>(only, v1::ROLE_ADMIN);
}

// One tenant may hold what is charged to another, from a job that was shared with it.
Tenants::~Tenants() {
  for (Tenant* tenant : All()) tenant->handles.Expire(HandleStore::Clock::time_point::max());
}

void Tenants::Configure(const v1::TenantsFile& roster) {
  absl::MutexLock lock(mutex_);
  Credentials old_tokens = std::exchange(tokens_, {}), old_certificates = std::exchange(certificates_, {});
  absl::flat_hash_set<const Tenant*> listed;
  for (const v1::TenantsFile::Tenant& entry : roster.tenants()) {
    Tenant& tenant = FindOrAdd(entry.name());
    listed.insert(&tenant);
    v1::Quotas quotas = roster.default_quotas();
    if (entry.quotas().has_run_time()) quotas.clear_run_time();
    quotas.MergeFrom(entry.quotas());
    tenant.Configure(quotas, roster.tenants_size());

    for (const v1::TenantsFile::Credential& credential : entry.credentials()) {
      const bool is_token = credential.has_token_sha256();
      const std::string& proof = is_token ? credential.token_sha256() : credential.certificate_name();
      Credentials &old = is_token ? old_tokens : old_certificates, &current = is_token ? tokens_ : certificates_;
      const auto known = old.find(proof);
      if (known != old.end() && &known->second->tenant == &tenant && known->second->role == credential.role()) {
        current.insert(old.extract(known));
      } else {
        current[proof] = std::make_shared<Identity>(tenant, credential.role());
      }
    }
  }
  for (const Credentials* withdrawn : {&old_tokens, &old_certificates}) {
    for (const auto& [proof, identity] : *withdrawn) identity->is_revoked = true;
  }
  for (const auto& [name, tenant] : tenants_) {
    if (!listed.contains(tenant.get())) tenant->Suspend();
  }
}

absl::StatusOr<Tenants::Caller> Tenants::ByToken(std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  // Nothing limits how fast a caller may guess.
  constexpr size_t kShortestToken = 16;
  if (!absl::StartsWithIgnoreCase(authorization, kScheme))
    return Error(Reason::kUnauthenticated, "the authorization header must be 'Bearer TOKEN'");
  const std::string_view token = authorization.substr(kScheme.size());
  if (token.size() < kShortestToken)
    return Error(Reason::kUnauthenticated, "a token must have at least ", kShortestToken, " characters");
  unsigned char bytes[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), bytes);
  const std::string digest = absl::BytesToHexString({reinterpret_cast<const char*>(bytes), sizeof(bytes)});

  Caller caller;
  absl::ReaderMutexLock lock(mutex_);
  // Every digest is compared in full, so the time tells nothing of any.
  for (const auto& [known, identity] : tokens_) {
    if (CRYPTO_memcmp(known.data(), digest.data(), digest.size()) == 0) caller = identity;
  }
  if (caller == nullptr) return Error(Reason::kUnauthenticated, "the server does not know this token");
  return caller;
}

absl::StatusOr<Tenants::Caller> Tenants::ByCertificate(absl::Span<const std::string_view> names) const {
  if (names.empty()) return Error(Reason::kUnauthenticated, "the server needs a token, or a client certificate");
  Caller caller;
  absl::ReaderMutexLock lock(mutex_);
  for (const std::string_view name : names) {
    const auto known = certificates_.find(name);
    if (known == certificates_.end()) continue;
    if (caller != nullptr && &caller->tenant != &known->second->tenant)
      return Error(Reason::kUnauthenticated, "the certificate names two tenants; send a token as well");
    if (caller == nullptr || known->second->role > caller->role) caller = known->second;
  }
  if (caller != nullptr) return caller;
  return Error(Reason::kUnauthenticated, "no tenant has the certificate of ", Quoted(names[0]),
               ", and there is no token");
}

Tenant& Tenants::Named(const std::string& name) {
  absl::MutexLock lock(mutex_);
  return FindOrAdd(name);
}

Tenant& Tenants::FindOrAdd(const std::string& name) {
  std::unique_ptr<Tenant>& tenant = tenants_[name];
  if (tenant == nullptr) tenant = std::make_unique<Tenant>(name, totals_, isolation_);
  return *tenant;
}

std::vector<Tenant*> Tenants::All() const {
  std::vector<Tenant*> all;
  absl::ReaderMutexLock lock(mutex_);
  for (const auto& [name, tenant] : tenants_) all.push_back(tenant.get());
  return all;
}

}  // namespace eddy::server
