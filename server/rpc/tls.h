// The server's certificate, and the authority that it trusts for clients'.
#ifndef EDDY_SERVER_RPC_TLS_H_
#define EDDY_SERVER_RPC_TLS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace grpc {
class ServerCredentials;
}

namespace eddy::server {

// Paths of PEM files. Without a certificate there is no TLS, and with an authority every client needs a certificate.
struct TlsFiles {
  std::string certificate, key, client_authority;
};

// The files are checked now, and read again each second.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFrom(const TlsFiles& files);

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_TLS_H_
