// The one check that every call passes, before any of its messages is read.
#ifndef EDDY_SERVER_RPC_GATE_H_
#define EDDY_SERVER_RPC_GATE_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "server/tenancy/tenants.h"

namespace eddy::server {

// The first value of one of the call's headers, if it has that.
std::optional<std::string_view> Header(const grpc::ServerContextBase& context, const char* name);

// A call's right to go on. Used by one thread.
class Pass {
 public:
  // Finds who the caller is, whether it has the role, and whether its tenant may have one more call.
  absl::Status Obtain(const grpc::ServerContextBase& context, const Tenants& tenants, std::string_view method,
                      v1::Role role);

  // Null until the caller is known.
  const Tenants::Caller& caller() const { return caller_; }

  // For a call that has only its last message left to send. The caller may have that, and call again, before the pass
  // is destroyed, so it counts apart from then on.
  void Conclude();

 private:
  Tenants::Caller caller_;
  Quota::Claim claim_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_GATE_H_
