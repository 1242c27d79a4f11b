// The server's settings, from flags and the environment.
#ifndef EDDY_SERVER_SETTINGS_H_
#define EDDY_SERVER_SETTINGS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/base/log_severity.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "server/devices.h"
#include "server/operation/call_log.h"
#include "server/rpc/tls.h"
#include "server/tenancy/limits.h"

namespace eddy::server {

struct Address {
  std::string WithPort(int number) const { return absl::StrCat(host, ":", number); }
  std::string text() const { return WithPort(port); }

  std::string host;
  int port = 0;
};

// The flags of these names say what each means.
struct ServerSettings {
  // Where to ask about another server. If it is set, this process is no server, and the rest is not read.
  std::optional<Address> probe;
  // Unset for a private server.
  std::optional<Address> listen;
  std::optional<Address> health_listen, metrics_listen;
  TlsFiles tls;
  std::string tenants, state_dir;
  Limits limits;
  bool is_memory_limit_stated = false, are_threads_stated = false;
  bool joins_group = false;
  std::vector<std::string> mpi_folders;
  absl::Duration group_timeout;
  DeviceSettings device;
  absl::Duration keepalive, drain_delay, shutdown_grace;
  bool exit_on_stdin_close = false;
  absl::LogSeverity log_level = absl::LogSeverity::kInfo;
  LoggedCalls log_calls = LoggedCalls::kFailed;
};

// It ends the process for --help, for --version, and for a flag that cannot be parsed.
absl::StatusOr<ServerSettings> ReadSettings(int argc, char** argv);

}  // namespace eddy::server

#endif  // EDDY_SERVER_SETTINGS_H_
