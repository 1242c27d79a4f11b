// A client of the health check, for containers that hold no other program.
#ifndef EDDY_SERVER_RPC_PROBE_H_
#define EDDY_SERVER_RPC_PROBE_H_

#include <string>

#include "absl/status/status.h"

namespace eddy::server {

// Succeeds if the server at `address` says within a few seconds, without TLS, that it is serving.
absl::Status Probe(const std::string& address);

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_PROBE_H_
