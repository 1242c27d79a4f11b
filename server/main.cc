// eddyd: the Eddy server.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/numbers.h"
#include "server/devices.h"
#include "server/grpc_server.h"
#include "server/machine.h"
#include "server/registry.h"
#include "server/resources.h"
#include "server/version.h"

ABSL_FLAG(std::string, listen, "127.0.0.1:50151", "HOST:PORT to serve on. With port 0 the system picks one.");
ABSL_FLAG(bool, allow_insecure_remote, false,
          "Allow a host other than loopback, although the server has neither encryption nor authentication.");
ABSL_FLAG(std::string, state_dir, "",
          "The folder in which jobs, data sets and saved programs outlast the server. It is created if need be.");
ABSL_FLAG(int, threads, 0, "How many cores to compute on. 0 means all.");
ABSL_FLAG(int64_t, memory_limit, 0,
          "The bytes that callers may use. 0 means two thirds of the machine's or the container's, and at most 7/8 of "
          "what is free on the GPU.");
ABSL_FLAG(absl::Duration, lease, absl::Minutes(5), "How long a handle lives after its last use or renewal.");
ABSL_FLAG(absl::Duration, shutdown_grace, absl::Seconds(2),
          "How long calls may go on after SIGTERM before they are cancelled.");
ABSL_FLAG(bool, exit_on_stdin_close, false, "End when standard input does, as a private server ends with its parent.");

namespace eddy::server {
namespace {

template <typename... Parts>
absl::Status BadFlag(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::StatusOr<Limits> LimitsFromFlags() {
  constexpr int kMaxThreads = 1024;
  const int threads = absl::GetFlag(FLAGS_threads);
  const int64_t memory = absl::GetFlag(FLAGS_memory_limit);
  const absl::Duration lease = absl::GetFlag(FLAGS_lease);
  if (threads < 0 || threads > kMaxThreads) return BadFlag("--threads must be from 0 to ", kMaxThreads);
  if (memory < 0) return BadFlag("--memory_limit must not be negative");
  if (lease < absl::Milliseconds(10) || lease > absl::Hours(24 * 365))
    return BadFlag("--lease must be from 10ms to 8760h");
  return Limits{threads > 0 ? threads : AvailableCores(), memory > 0 ? memory : AvailableMemory() / 3 * 2,
                absl::ToChronoNanoseconds(lease)};
}

absl::StatusOr<std::string> HostFromFlags() {
  const std::string address = absl::GetFlag(FLAGS_listen);
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == 0 || colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 0 ||
      port > 65535) {
    return BadFlag("--listen must be HOST:PORT, not ", Quoted(address));
  }
  std::string host = address.substr(0, colon);
  if (IsLoopback(host) || absl::GetFlag(FLAGS_allow_insecure_remote)) return host;
  return BadFlag("anyone who can reach ", Quoted(address),
                 " could use this server; listen on 127.0.0.1, or pass --allow_insecure_remote");
}

absl::StatusOr<std::unique_ptr<Registry>> RegistryFromFlags(Resources& resources) {
  const std::string path = absl::GetFlag(FLAGS_state_dir);
  absl::StatusOr<std::unique_ptr<Registry>> registry = Registry::Open(path, resources);
  return registry.ok() ? std::move(registry) : WithContext(registry.status(), "cannot use --state_dir " + Quoted(path));
}

// Returns how long the calls under way may go on. Nobody is left to want them if the parent has gone.
absl::Duration AwaitEnd(const sigset_t& signals, int alarm) {
  pollfd sources[] = {{signalfd(-1, &signals, SFD_CLOEXEC), POLLIN},
                      {alarm, POLLIN},
                      {absl::GetFlag(FLAGS_exit_on_stdin_close) ? STDIN_FILENO : -1, POLLIN}};
  while (true) {
    if (poll(sources, std::size(sources), -1) <= 0) continue;
    if (sources[0].revents != 0 || sources[1].revents != 0) return absl::GetFlag(FLAGS_shutdown_grace);
    if (char ignored[256]; read(STDIN_FILENO, ignored, sizeof(ignored)) <= 0) return absl::ZeroDuration();
  }
}

absl::Status Serve() {
  // Blocked before any thread starts, so that only AwaitEnd sees them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // Each of these is also the error of a call.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);

  EDDY_ASSIGN_OR_RETURN(const std::string host, HostFromFlags());
  EDDY_ASSIGN_OR_RETURN(Limits limits, LimitsFromFlags());
  const int alarm = eventfd(0, EFD_CLOEXEC);
  std::promise<absl::Status> fatal;
  EDDY_ASSIGN_OR_RETURN(const Devices devices, DevicesFromFlags(limits, [&](const absl::Status& status) {
                          fatal.set_value(status);
                          eventfd_write(alarm, 1);
                        }));
  if (devices.gpu != nullptr && absl::GetFlag(FLAGS_memory_limit) == 0)
    limits.memory = std::min(limits.memory, devices.gpu_memory);
  Resources resources(limits, devices.chosen());
  EDDY_ASSIGN_OR_RETURN(const auto registry, RegistryFromFlags(resources));
  EDDY_ASSIGN_OR_RETURN(const auto server, GrpcServer::Start(absl::GetFlag(FLAGS_listen), resources, *registry));
  std::cout << "listening on " << host << ":" << server->port() << std::endl;
  server->Stop(std::clamp(AwaitEnd(signals, alarm), absl::ZeroDuration(), absl::Hours(24)));
  std::future<absl::Status> death = fatal.get_future();
  return death.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? death.get() : absl::OkStatus();
}

}  // namespace
}  // namespace eddy::server

int main(int argc, char** argv) {
  absl::FlagsUsageConfig usage;
  usage.contains_help_flags = [](std::string_view file) { return file.starts_with("server/"); };
  usage.version_string = [] { return absl::StrCat("eddyd ", eddy::server::kVersion, "\n"); };
  absl::SetFlagsUsageConfig(usage);
  absl::SetProgramUsageMessage("Runs and differentiates tensor programs for gRPC clients.");
  const std::vector<char*> positional = absl::ParseCommandLine(argc, argv);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kWarning);
  const absl::Status status = positional.size() > 1
                                  ? eddy::server::BadFlag("unexpected argument ", eddy::Quoted(positional[1]))
                                  : eddy::server::Serve();
  if (!status.ok()) std::cerr << "eddyd: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
