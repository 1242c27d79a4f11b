#include "server/rpc/tls.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include "core/ir/error.h"
#include "grpcpp/security/server_credentials.h"
#include "server/small_file.h"

namespace eddy::server {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// gRPC would start without these, and then fail each handshake.
template <typename T>
absl::StatusOr<Owned<T>> ReadPem(std::string_view flag, const std::string& path, std::string_view what,
                                 T* (*read)(BIO*, T**, pem_password_cb*, void*), void (*free)(T*)) {
  const std::string failure = absl::StrCat("cannot use ", flag, " ", Quoted(path));
  const absl::StatusOr<std::string> text = ReadSmallFile(path);
  if (!text.ok()) return WithContext(text.status(), failure);
  const Owned<BIO> source(BIO_new_mem_buf(text->data(), static_cast<int>(text->size())), BIO_free_all);
  char no_password[] = "";
  Owned<T> thing(read(source.get(), nullptr, nullptr, no_password), free);
  if (thing == nullptr)
    return absl::InvalidArgumentError(absl::StrCat(failure, ": it holds no ", what, " in PEM form"));
  return thing;
}

absl::StatusOr<Owned<X509>> ReadCertificate(std::string_view flag, const std::string& path) {
  return ReadPem(flag, path, "certificate", PEM_read_bio_X509, X509_free);
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFrom(const TlsFiles& files) {
  if (files.certificate.empty()) return grpc::InsecureServerCredentials();
  EDDY_ASSIGN_OR_RETURN(const auto certificate, ReadCertificate("--tls_cert", files.certificate));
  EDDY_ASSIGN_OR_RETURN(const auto key, ReadPem("--tls_key", files.key, "private key without a password",
                                                PEM_read_bio_PrivateKey, EVP_PKEY_free));
  if (X509_check_private_key(certificate.get(), key.get()) != 1)
    return absl::InvalidArgumentError("--tls_key is not the key of the first certificate in --tls_cert");
  if (!files.client_authority.empty())
    EDDY_RETURN_IF_ERROR(ReadCertificate("--tls_client_ca", files.client_authority).status());

  namespace tls = grpc::experimental;
  tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
      files.key, files.certificate, files.client_authority, /*refresh_interval_sec=*/1));
  options.watch_identity_key_cert_pairs();
  if (!files.client_authority.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

}  // namespace eddy::server
