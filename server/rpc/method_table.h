// Every method that the server has, and who may call it.
#ifndef EDDY_SERVER_RPC_METHOD_TABLE_H_
#define EDDY_SERVER_RPC_METHOD_TABLE_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "eddy/v1/tenants.pb.h"

namespace eddy::server {

class Exchange;

struct Method {
  // Whether it also works on a job that another tenant has shared in the method's role.
  enum Guests : bool { kOwnOnly = false, kGuestsToo = true };

  // "/SERVICE/NAME"
  const char* path;
  // The least that its caller must have. Without one, nobody may call it.
  v1::Role role;
  absl::Status (*serve)(Exchange& exchange);
  Guests guests = kOwnOnly;
};

absl::Span<const Method> AllMethods();

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_METHOD_TABLE_H_
