#include "server/settings.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/reflection.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/ir/error.h"
#include "server/machine.h"
#include "server/version.h"

namespace {

std::string FromEnvironment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::string UsualKernelCache() {
  if (const std::string caches = FromEnvironment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/eddy/kernels";
  const std::string home = FromEnvironment("HOME");
  return home.empty() ? "" : home + "/.cache/eddy/kernels";
}

}  // namespace

ABSL_FLAG(
    std::string, listen, "127.0.0.1:50151",
    "HOST:PORT to serve on; with port 0 the system picks one. Or 'private', for a Unix socket that only this user "
    "can reach.");
ABSL_FLAG(std::string, tenants, "",
          "The file of tenants, their credentials and their quotas. It is read again when it changes. Without one, "
          "every caller is an admin of the one tenant 'default'.");
ABSL_FLAG(std::string, tls_cert, "", "The PEM file of the server's certificate and its chain. It turns TLS on.");
ABSL_FLAG(std::string, tls_key, "", "The PEM file of that certificate's private key.");
ABSL_FLAG(std::string, tls_client_ca, "",
          "A PEM file of authorities, from one of which every client needs a certificate.");
ABSL_FLAG(bool, allow_insecure_remote, false, "Allow a host other than loopback without TLS, or without credentials.");
ABSL_FLAG(std::string, state_dir, "",
          "The folder in which jobs, data sets and saved programs outlast the server. It is created if need be.");

ABSL_FLAG(std::string, device, "auto", "cpu, cuda, cuda:N, or auto, which takes GPU 0 if that works.");
ABSL_FLAG(std::string, cuda_path, "", "Folders, with colons between them, to search first for NVIDIA's libraries.");
ABSL_FLAG(std::string, kernel_cache, UsualKernelCache(),
          "The folder for compiled GPU kernels; if it is empty, none are kept.");
ABSL_FLAG(bool, allow_tf32, false,
          "Let a GPU round the factors of f32 products and convolutions to 11 bits, for speed.");

ABSL_FLAG(std::string, group, "auto",
          "mpi, to form a group with the servers that were launched with this one; none; or auto, which is mpi for one "
          "of several that Open MPI's mpirun has started.");
ABSL_FLAG(std::string, mpi_path, "", "Folders, with colons between them, to search first for Open MPI's library.");
ABSL_FLAG(absl::Duration, group_timeout, absl::Minutes(1), "After how long a member that does not answer is lost.");

ABSL_FLAG(int, threads, 0, "How many cores to compute on. 0 means all.");
ABSL_FLAG(int64_t, memory_limit, 0,
          "The bytes that all tenants may use. 0 means two thirds of the machine's or the container's, and at most 7/8 "
          "of what is free on the GPU.");
ABSL_FLAG(int64_t, disk_limit, 0, "The bytes that all tenants may have in the state folder. 0 means any.");
ABSL_FLAG(int64_t, max_handles, 1'000'000, "How many handles all tenants may hold.");
ABSL_FLAG(int64_t, max_jobs, 4096, "How many jobs all tenants may have.");
ABSL_FLAG(int64_t, max_calls, 2048, "How many calls may run, wait or stream at a time. Each has a thread.");
ABSL_FLAG(absl::Duration, max_run_time, absl::InfiniteDuration(),
          "For how long one call, or one step of a job, may compute.");
ABSL_FLAG(absl::Duration, max_load_time, absl::Minutes(2),
          "For how long one call may verify, plan, split or print a program.");
ABSL_FLAG(absl::Duration, lease, absl::Minutes(5), "How long a handle lives after its last use or renewal.");

ABSL_FLAG(std::string, metrics_listen, "", "HOST:PORT on which to serve /metrics for Prometheus.");
ABSL_FLAG(std::string, health_listen, "", "HOST:PORT on which to serve gRPC's health check without TLS, for probes.");
ABSL_FLAG(bool, allow_remote_monitoring, false,
          "Allow those two a host other than loopback, although they ask for no credentials.");
ABSL_FLAG(bool, probe, false,
          "Start no server, but ask the one at --health_listen, or else at --listen, whether it is serving. The exit "
          "status is 0 if so.");
ABSL_FLAG(std::string, log_level, "info", "The least that is logged: info, warning or error.");
ABSL_FLAG(std::string, log_calls, "failed", "Which calls are logged: none, failed or all.");
ABSL_FLAG(absl::Duration, keepalive, absl::Minutes(1),
          "After how long a silence a client is pinged, and how long it then has to answer.");
ABSL_FLAG(absl::Duration, drain_delay, absl::ZeroDuration(),
          "For how long after SIGTERM new calls are still taken, while the health check fails.");
ABSL_FLAG(absl::Duration, shutdown_grace, absl::Seconds(2),
          "How long calls may go on after that before they are ended.");
ABSL_FLAG(bool, exit_on_stdin_close, false, "End when standard input does, as a private server ends with its parent.");

namespace eddy::server {
namespace {

template <typename... Parts>
absl::Status BadFlag(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool IsOurs(std::string_view file) { return file.starts_with("server/"); }

// A private server must not take the folder or the ports that the environment means for a shared one.
absl::Status ApplyEnvironment(bool is_private) {
  for (const auto& [name, flag] : absl::GetAllFlags()) {
    const bool is_of_device = name == "device" || name == "cuda_path" || name == "kernel_cache" || name == "allow_tf32";
    const std::string variable = "EDDY_" + absl::AsciiStrToUpper(name), value = FromEnvironment(variable);
    if (!IsOurs(flag->Filename()) || value.empty() || (is_private && !is_of_device)) continue;
    if (std::string ignored; !flag->ParseFrom(value, &ignored))
      return BadFlag("$", variable, " is ", Quoted(value), ", which is no value for --", name);
  }
  return absl::OkStatus();
}

template <typename T>
absl::StatusOr<T> Within(const absl::Flag<T>& flag, std::type_identity_t<T> least, std::type_identity_t<T> most) {
  const T value = absl::GetFlag(flag);
  if (value >= least && value <= most) return value;
  return BadFlag("--", flag.Name(), " must be from ", least, " to ", most);
}

// The position of the flag's value.
absl::StatusOr<int> OneOf(const absl::Flag<std::string>& flag, std::initializer_list<std::string_view> choices) {
  const std::string value = absl::GetFlag(flag);
  if (const auto found = std::ranges::find(choices, value); found != choices.end()) return found - choices.begin();
  return BadFlag("--", flag.Name(), " must be one of ", absl::StrJoin(choices, ", "), ", not ", Quoted(value));
}

absl::StatusOr<Address> AddressOf(const absl::Flag<std::string>& flag) {
  const std::string text = absl::GetFlag(flag);
  const size_t colon = text.rfind(':');
  int port = 0;
  if (colon == 0 || colon == std::string::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 ||
      port > 65535) {
    return BadFlag("--", flag.Name(), " must be HOST:PORT, not ", Quoted(text));
  }
  return Address{text.substr(0, colon), port};
}

absl::StatusOr<std::optional<Address>> MonitoringAddress(const absl::Flag<std::string>& flag) {
  if (absl::GetFlag(flag).empty()) return std::nullopt;
  EDDY_ASSIGN_OR_RETURN(Address address, AddressOf(flag));
  if (IsLoopback(address.host) || absl::GetFlag(FLAGS_allow_remote_monitoring)) return address;
  return BadFlag("--", flag.Name(), " asks for no credentials, and anyone who can reach ", Quoted(address.text()),
                 " could read it; listen on 127.0.0.1, or pass --allow_remote_monitoring");
}

absl::Status ReadListeners(ServerSettings& settings) {
  settings.tenants = absl::GetFlag(FLAGS_tenants);
  const TlsFiles& tls =
      settings.tls = {absl::GetFlag(FLAGS_tls_cert), absl::GetFlag(FLAGS_tls_key), absl::GetFlag(FLAGS_tls_client_ca)};
  if (tls.certificate.empty() != tls.key.empty()) return BadFlag("--tls_cert and --tls_key must be given together");
  if (tls.certificate.empty() && !tls.client_authority.empty()) return BadFlag("--tls_client_ca needs --tls_cert");
  EDDY_ASSIGN_OR_RETURN(settings.health_listen, MonitoringAddress(FLAGS_health_listen));
  EDDY_ASSIGN_OR_RETURN(settings.metrics_listen, MonitoringAddress(FLAGS_metrics_listen));
  if (absl::GetFlag(FLAGS_listen) == "private") return absl::OkStatus();
  EDDY_ASSIGN_OR_RETURN(settings.listen, AddressOf(FLAGS_listen));
  if (IsLoopback(settings.listen->host) || absl::GetFlag(FLAGS_allow_insecure_remote)) return absl::OkStatus();
  const std::string where = Quoted(settings.listen->text());
  if (settings.tenants.empty() && tls.client_authority.empty()) {
    return BadFlag("anyone who can reach ", where,
                   " could use this server; listen on 127.0.0.1, give --tenants and --tls_cert, or pass "
                   "--allow_insecure_remote");
  }
  if (!tls.certificate.empty()) return absl::OkStatus();
  return BadFlag("tokens would travel to ", where,
                 " in the clear; give --tls_cert and --tls_key, or pass --allow_insecure_remote");
}

absl::Status ReadLimits(ServerSettings& settings) {
  Limits& limits = settings.limits;
  EDDY_ASSIGN_OR_RETURN(limits.threads, Within(FLAGS_threads, 0, 1024));
  settings.are_threads_stated = limits.threads > 0;
  if (limits.threads == 0) limits.threads = AvailableCores();
  limits.memory = absl::GetFlag(FLAGS_memory_limit);
  limits.disk = absl::GetFlag(FLAGS_disk_limit);
  if (limits.memory < 0) return BadFlag("--memory_limit must not be negative");
  if (limits.disk < 0) return BadFlag("--disk_limit must not be negative");
  settings.is_memory_limit_stated = limits.memory > 0;
  if (limits.memory == 0) limits.memory = AvailableMemory() / 3 * 2;
  if (limits.disk == 0) limits.disk = kNoLimit;
  EDDY_ASSIGN_OR_RETURN(limits.handles, Within(FLAGS_max_handles, 1, 1'000'000'000));
  EDDY_ASSIGN_OR_RETURN(limits.jobs, Within(FLAGS_max_jobs, 0, 100'000));
  EDDY_ASSIGN_OR_RETURN(limits.calls, Within(FLAGS_max_calls, 1, 100'000));
  EDDY_ASSIGN_OR_RETURN(limits.run_time, Within(FLAGS_max_run_time, absl::Milliseconds(1), absl::InfiniteDuration()));
  EDDY_ASSIGN_OR_RETURN(limits.load_time, Within(FLAGS_max_load_time, absl::Milliseconds(1), absl::InfiniteDuration()));
  EDDY_ASSIGN_OR_RETURN(limits.lease, Within(FLAGS_lease, absl::Milliseconds(10), absl::Hours(24 * 365)));
  return absl::OkStatus();
}

absl::Status ReadOperation(ServerSettings& settings) {
  EDDY_ASSIGN_OR_RETURN(settings.keepalive, Within(FLAGS_keepalive, absl::Milliseconds(100), absl::Hours(24)));
  EDDY_ASSIGN_OR_RETURN(settings.drain_delay, Within(FLAGS_drain_delay, absl::ZeroDuration(), absl::Hours(24)));
  EDDY_ASSIGN_OR_RETURN(settings.shutdown_grace, Within(FLAGS_shutdown_grace, absl::ZeroDuration(), absl::Hours(24)));
  EDDY_ASSIGN_OR_RETURN(const int level, OneOf(FLAGS_log_level, {"info", "warning", "error"}));
  EDDY_ASSIGN_OR_RETURN(const int calls, OneOf(FLAGS_log_calls, {"none", "failed", "all"}));
  settings.log_level = static_cast<absl::LogSeverity>(level);
  settings.log_calls = static_cast<LoggedCalls>(calls);
  settings.exit_on_stdin_close = absl::GetFlag(FLAGS_exit_on_stdin_close);
  settings.state_dir = absl::GetFlag(FLAGS_state_dir);
  return absl::OkStatus();
}

absl::Status ReadGroup(ServerSettings& settings) {
  EDDY_RETURN_IF_ERROR(OneOf(FLAGS_group, {"auto", "mpi", "none"}).status());
  const std::string choice = absl::GetFlag(FLAGS_group), launched = FromEnvironment("OMPI_COMM_WORLD_SIZE");
  const bool is_private = !settings.listen.has_value();
  if (choice == "mpi" && is_private) return BadFlag("a private server cannot join a group");
  settings.joins_group = choice == "mpi" || (choice == "auto" && !is_private && !launched.empty() && launched != "1");
  settings.mpi_folders = absl::StrSplit(absl::GetFlag(FLAGS_mpi_path), ':', absl::SkipEmpty());
  EDDY_ASSIGN_OR_RETURN(settings.group_timeout, Within(FLAGS_group_timeout, absl::Seconds(1), absl::Hours(24)));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ServerSettings> ReadSettings(int argc, char** argv) {
  absl::FlagsUsageConfig usage;
  usage.contains_help_flags = IsOurs;
  usage.version_string = [] { return absl::StrCat("eddyd ", kVersion, "\n"); };
  absl::SetFlagsUsageConfig(usage);
  absl::SetProgramUsageMessage(
      "Runs and differentiates tensor programs for gRPC clients. Each flag can also be set in the environment, as "
      "EDDY_STATE_DIR sets --state_dir.");
  const std::vector<char*> positional = absl::ParseCommandLine(argc, argv);
  if (positional.size() > 1) return BadFlag("unexpected argument ", Quoted(positional[1]));
  EDDY_RETURN_IF_ERROR(ApplyEnvironment(absl::GetFlag(FLAGS_listen) == "private"));
  // The command line has the last word.
  absl::ParseCommandLine(argc, argv);

  ServerSettings settings;
  if (absl::GetFlag(FLAGS_probe)) {
    EDDY_ASSIGN_OR_RETURN(settings.probe,
                          AddressOf(absl::GetFlag(FLAGS_health_listen).empty() ? FLAGS_listen : FLAGS_health_listen));
    return settings;
  }
  EDDY_RETURN_IF_ERROR(ReadListeners(settings));
  EDDY_RETURN_IF_ERROR(ReadLimits(settings));
  EDDY_RETURN_IF_ERROR(ReadOperation(settings));
  EDDY_RETURN_IF_ERROR(ReadGroup(settings));
  settings.device = {.name = absl::GetFlag(FLAGS_device),
                     .library_folders = absl::StrSplit(absl::GetFlag(FLAGS_cuda_path), ':', absl::SkipEmpty()),
                     .kernel_cache = absl::GetFlag(FLAGS_kernel_cache),
                     .allows_tf32 = absl::GetFlag(FLAGS_allow_tf32)};
  return settings;
}

}  // namespace eddy::server
