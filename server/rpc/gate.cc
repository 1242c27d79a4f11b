#include "server/rpc/gate.h"

#include <vector>

#include "grpcpp/security/auth_context.h"

namespace eddy::server {
namespace {

absl::StatusOr<Tenants::Caller> Identify(const grpc::ServerContextBase& context, const Tenants& tenants) {
  if (tenants.anyone() != nullptr) return tenants.anyone();
  if (context.client_metadata().count("authorization") > 1)
    return Error(Reason::kUnauthenticated, "the call has several authorization headers");
  if (const std::optional<std::string_view> header = Header(context, "authorization")) return tenants.ByToken(*header);
  // The server takes a certificate only if it can verify it.
  const std::shared_ptr<const grpc::AuthContext> peer = context.auth_context();
  std::vector<std::string_view> names;
  if (peer != nullptr) {
    for (const grpc::string_ref& name : peer->GetPeerIdentity()) names.emplace_back(name.data(), name.size());
  }
  return tenants.ByCertificate(names);
}

}  // namespace

std::optional<std::string_view> Header(const grpc::ServerContextBase& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return std::nullopt;
  return std::string_view(found->second.data(), found->second.size());
}

absl::Status Pass::Obtain(const grpc::ServerContextBase& context, const Tenants& tenants, std::string_view method,
                          v1::Role role) {
  EDDY_ASSIGN_OR_RETURN(caller_, Identify(context, tenants));
  EDDY_RETURN_IF_ERROR(RequireRole(caller_->role, role, method));
  EDDY_ASSIGN_OR_RETURN(claim_, caller_->tenant.calls.Take());
  return absl::OkStatus();
}

void Pass::Conclude() {
  if (absl::StatusOr<Quota::Claim> answer = caller_->tenant.answers.Take(); answer.ok()) claim_ = *std::move(answer);
}

}  // namespace eddy::server
