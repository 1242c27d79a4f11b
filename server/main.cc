// eddyd: the Eddy server.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <iostream>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "server/operation/log.h"
#include "server/operation/metrics.h"
#include "server/private_socket.h"
#include "server/registry.h"
#include "server/rpc/grpc_server.h"
#include "server/rpc/probe.h"
#include "server/settings.h"
#include "server/tenancy/roster_watcher.h"

namespace eddy::server {
namespace {

// Call it before any thread starts. Only what it returns then hears of SIGTERM and SIGINT.
int TakeOverSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // Each of these is also the error of a call.
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  return signalfd(-1, &signals, SFD_CLOEXEC);
}

enum class End { kSignal, kAlarm, kParentGone, kTimeUp };

End AwaitEnd(int signals, int alarm, bool follows_stdin, absl::Duration patience) {
  pollfd sources[] = {{signals, POLLIN}, {alarm, POLLIN}, {follows_stdin ? STDIN_FILENO : -1, POLLIN}};
  for (const absl::Time end = absl::Now() + patience; absl::Now() < end;) {
    const absl::Duration wait = std::clamp(end - absl::Now(), absl::Milliseconds(1), absl::Hours(24));
    if (poll(sources, std::size(sources), static_cast<int>(absl::ToInt64Milliseconds(wait))) <= 0) continue;
    if (sources[1].revents != 0) return End::kAlarm;
    if (signalfd_siginfo taken; sources[0].revents != 0 && read(signals, &taken, sizeof(taken)) > 0)
      return End::kSignal;
    if (char ignored[256]; sources[2].revents != 0 && read(STDIN_FILENO, ignored, sizeof(ignored)) <= 0)
      return End::kParentGone;
  }
  return End::kTimeUp;
}

// From opening the ports to closing them.
absl::Status Listen(const ServerSettings& settings, const Metrics::Sources& sources,
                    absl::FunctionRef<End(absl::Duration)> await_end) {
  std::unique_ptr<PrivateSocket> socket;
  std::unique_ptr<Metrics> metrics;
  if (!settings.listen.has_value()) {
    EDDY_ASSIGN_OR_RETURN(socket, PrivateSocket::Make());
  }
  if (settings.metrics_listen.has_value()) {
    EDDY_ASSIGN_OR_RETURN(metrics, Metrics::Start(settings.metrics_listen->text(), sources));
  }
  const GrpcServer::Options options = {
      .address = socket != nullptr ? socket->address() : settings.listen->text(),
      .health_address = settings.health_listen.has_value() ? settings.health_listen->text() : "",
      .tls = settings.tls,
      .keepalive = settings.keepalive,
      .observe = [&](const CallRecord& call) {
        if (metrics != nullptr) metrics->Count(call);
        LogCall(call, settings.log_calls);
      }};
  EDDY_ASSIGN_OR_RETURN(const auto server, GrpcServer::Start(options, sources.resources, sources.registry));
  std::cout << "listening on " << (socket != nullptr ? options.address : settings.listen->WithPort(server->port()))
            << "\n";
  if (metrics != nullptr) std::cout << "metrics on " << settings.metrics_listen->WithPort(metrics->port()) << "\n";
  if (settings.health_listen.has_value())
    std::cout << "health on " << settings.health_listen->WithPort(server->health_port()) << "\n";
  std::cout.flush();

  End end = await_end(absl::InfiniteDuration());
  if (end == End::kSignal) {
    LOG(INFO) << "draining";
    server->Withdraw();
    end = await_end(settings.drain_delay);
  }
  // Nobody is left to want the calls under way if the parent has gone.
  server->Stop(end == End::kParentGone ? absl::ZeroDuration() : settings.shutdown_grace);
  return absl::OkStatus();
}

absl::Status Serve(int argc, char** argv) {
  EDDY_ASSIGN_OR_RETURN(ServerSettings settings, ReadSettings(argc, argv));
  StartLog(settings.log_level);
  if (settings.probe.has_value()) return Probe(settings.probe->text());
  const int signals = TakeOverSignals(), alarm = eventfd(0, EFD_CLOEXEC);
  std::promise<absl::Status> fatal;
  EDDY_ASSIGN_OR_RETURN(const Devices devices,
                        OpenDevices(settings.device, settings.limits, [&](const absl::Status& status) {
                          fatal.set_value(status);
                          eventfd_write(alarm, 1);
                        }));
  if (devices.gpu != nullptr && !settings.is_memory_limit_stated)
    settings.limits.memory = std::min(settings.limits.memory, devices.gpu_memory);
  Resources resources(settings.limits, devices.chosen(), /*asks_for_credentials=*/!settings.tenants.empty());
  std::unique_ptr<RosterWatcher> roster;
  if (!settings.tenants.empty()) {
    EDDY_ASSIGN_OR_RETURN(roster, RosterWatcher::Start(settings.tenants, resources.tenants));
  }
  // It gives the jobs their last checkpoints when it is destroyed.
  const absl::StatusOr<std::unique_ptr<Registry>> registry = Registry::Open(settings.state_dir, resources);
  EDDY_RETURN_IF_ERROR(WithContext(registry.status(), "cannot use --state_dir " + Quoted(settings.state_dir)));
  EDDY_RETURN_IF_ERROR(Listen(
      settings, {resources, **registry, [&] { return roster == nullptr || roster->is_current(); }},
      [&](absl::Duration patience) { return AwaitEnd(signals, alarm, settings.exit_on_stdin_close, patience); }));
  std::future<absl::Status> death = fatal.get_future();
  return death.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? death.get() : absl::OkStatus();
}

}  // namespace
}  // namespace eddy::server

int main(int argc, char** argv) {
  const absl::Status status = eddy::server::Serve(argc, argv);
  if (!status.ok()) std::cerr << "eddyd: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
