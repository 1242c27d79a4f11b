#include "server/tenancy/roster.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/ir/error.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"

namespace eddy::server {
namespace {

constexpr int kFormatVersion = 1;

template <typename... Parts>
absl::Status Fault(const Parts&... parts) {
  return Error(Reason::kInvalidInput, parts...);
}

class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, std::string_view message) override {
    if (!status.ok()) return;
    // The library's messages quote what they found.
    const char* what = message.find("no field named") != message.npos ? "there is no such field"
                       : message.find("enumeration") != message.npos  ? "there is no such role"
                       : message.find("specified") != message.npos ? "a field is given twice, or beside its alternative"
                       : message.starts_with("Expected integer")   ? "a whole number was expected"
                       : message.starts_with("Expected string")    ? "a text in double quotes was expected"
                                                                   : "this is not protobuf's text format";
    status = Fault("line ", line + 1, ", column ", column + 1, ": ", what);
  }

  absl::Status status;
};

absl::Status CheckQuotas(const v1::Quotas& quotas) {
  constexpr int64_t kLongestSeconds = int64_t{100} * 365 * 24 * 3600;
  const google::protobuf::Duration& time = quotas.run_time();
  if (std::min({quotas.memory_bytes(), quotas.disk_bytes(), quotas.handles(), quotas.jobs(), quotas.calls()}) < 0)
    return Fault("a quota is negative");
  if (time.seconds() < 0 || time.seconds() > kLongestSeconds || time.nanos() < 0 || time.nanos() > 999'999'999)
    return Fault("run_time must be from 0 to 100 years");
  return absl::OkStatus();
}

absl::Status CheckCredential(v1::TenantsFile::Credential& credential, absl::flat_hash_set<std::string>& proofs) {
  if (credential.role() == v1::ROLE_UNSPECIFIED || !v1::Role_IsValid(credential.role()))
    return Fault("it needs a role: ROLE_WATCH, ROLE_RUN or ROLE_ADMIN");
  if (credential.has_token_sha256()) {
    if (credential.token_sha256().size() != 64 || !std::ranges::all_of(credential.token_sha256(), absl::ascii_isxdigit))
      return Fault("token_sha256 must be the 64 hexadecimal digits of the token's SHA-256");
    absl::AsciiStrToLower(credential.mutable_token_sha256());
  } else if (credential.certificate_name().empty()) {
    return Fault("it needs a token_sha256 or a certificate_name");
  }
  const bool is_new = proofs.insert(absl::StrCat(credential.token_sha256(), " ", credential.certificate_name())).second;
  return is_new ? absl::OkStatus() : Fault("an earlier credential has the same token or certificate");
}

}  // namespace

absl::Status CheckTenantName(std::string_view name) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; };
  if (!name.empty() && name.size() <= 64 && std::ranges::all_of(name, is_allowed)) return absl::OkStatus();
  return Fault("a tenant's name must have from 1 to 64 letters, digits, dots, hyphens and underscores");
}

absl::StatusOr<v1::TenantsFile> ParseRoster(std::string_view text) {
  v1::TenantsFile roster;
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  const bool is_parsed = parser.ParseFromString(absl::StripPrefix(text, "\xEF\xBB\xBF"), &roster);
  if (roster.version() > kFormatVersion)
    return Fault("it has version ", roster.version(), ", and this server reads ", kFormatVersion,
                 "; upgrade the server");
  if (!is_parsed) return error.status.ok() ? Fault("it is not in protobuf's text format") : error.status;
  if (roster.version() != kFormatVersion) return Fault("it needs the line 'version: 1'");
  EDDY_RETURN_IF_ERROR(WithContext(CheckQuotas(roster.default_quotas()), "default_quotas"));

  absl::flat_hash_set<std::string> names, proofs;
  for (v1::TenantsFile::Tenant& tenant : *roster.mutable_tenants()) {
    EDDY_RETURN_IF_ERROR(WithContext(CheckTenantName(tenant.name()), absl::StrCat("tenant ", names.size() + 1)));
    const std::string which = "the tenant " + Quoted(tenant.name());
    if (!names.insert(tenant.name()).second) return Fault(which, " is listed twice");
    EDDY_RETURN_IF_ERROR(WithContext(CheckQuotas(tenant.quotas()), which));
    for (int i = 0; i < tenant.credentials_size(); ++i) {
      EDDY_RETURN_IF_ERROR(WithContext(CheckCredential(*tenant.mutable_credentials(i), proofs),
                                       absl::StrCat("credential ", i + 1, " of ", which)));
    }
  }
  return roster;
}

}  // namespace eddy::server
