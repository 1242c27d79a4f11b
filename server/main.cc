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
#include "server/membership.h"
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

enum class End { kAsked, kAlarm, kParentGone, kTimeUp };

// What can end the server. Any thread may write to the last two.
struct Bells {
  End Await(bool follows_stdin, bool is_draining, absl::Duration patience) const {
    pollfd sources[] = {{signals, POLLIN},
                        {alarm, POLLIN},
                        {follows_stdin ? STDIN_FILENO : -1, POLLIN},
                        {is_draining ? -1 : group_stops, POLLIN}};
    for (const absl::Time end = absl::Now() + patience; absl::Now() < end;) {
      const absl::Duration wait = std::clamp(end - absl::Now(), absl::Milliseconds(1), absl::Hours(24));
      if (poll(sources, std::size(sources), static_cast<int>(absl::ToInt64Milliseconds(wait))) <= 0) continue;
      if (sources[1].revents != 0) return End::kAlarm;
      if (signalfd_siginfo taken; sources[0].revents != 0 && read(signals, &taken, sizeof(taken)) > 0)
        return End::kAsked;
      if (sources[3].revents != 0) return End::kAsked;
      if (char ignored[256]; sources[2].revents != 0 && read(STDIN_FILENO, ignored, sizeof(ignored)) <= 0)
        return End::kParentGone;
    }
    return End::kTimeUp;
  }

  void AwaitSignal(absl::Duration patience) const {
    pollfd source = {signals, POLLIN};
    poll(&source, 1, static_cast<int>(absl::ToInt64Milliseconds(patience)));
  }

  const int signals = TakeOverSignals(), alarm = eventfd(0, EFD_CLOEXEC), group_stops = eventfd(0, EFD_CLOEXEC);
};

// From opening the ports to closing them.
absl::Status Listen(const ServerSettings& settings, const Metrics::Sources& sources, const Bells& bells) {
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
  std::string banner = absl::StrCat(
      "listening on ", socket != nullptr ? options.address : settings.listen->WithPort(server->port()), "\n");
  if (metrics != nullptr)
    absl::StrAppend(&banner, "metrics on ", settings.metrics_listen->WithPort(metrics->port()), "\n");
  if (settings.health_listen.has_value())
    absl::StrAppend(&banner, "health on ", settings.health_listen->WithPort(server->health_port()), "\n");
  Group* group = sources.registry.group();
  if (group != nullptr) {
    EDDY_ASSIGN_OR_RETURN(banner, ShareAddresses(*group, server->port(), banner));
  }
  std::cout << banner << std::flush;

  End end = bells.Await(settings.exit_on_stdin_close, /*is_draining=*/false, absl::InfiniteDuration());
  if (group != nullptr) group->AskAllToStop();
  if (end == End::kAsked) {
    LOG(INFO) << "draining";
    server->Withdraw();
    end = bells.Await(settings.exit_on_stdin_close, /*is_draining=*/true, settings.drain_delay);
  }
  // The calls under way are of no use if the parent has gone, and may wait in vain if the group has.
  const bool is_abrupt = end == End::kParentGone || (group != nullptr && !group->fault().ok());
  server->Stop(is_abrupt ? absl::ZeroDuration() : settings.shutdown_grace);
  // The leader's last calls may still need the others.
  return group != nullptr ? group->assembly().Agree(absl::OkStatus()) : absl::OkStatus();
}

// The group is null unless the server is in one.
absl::Status Serve(ServerSettings settings, Group* group, const Bells& bells) {
  if (group != nullptr) EDDY_RETURN_IF_ERROR(AdaptSettings(*group, settings));
  std::promise<absl::Status> fatal;
  EDDY_ASSIGN_OR_RETURN(const Devices devices,
                        OpenDevices(settings.device, settings.limits, [&](const absl::Status& status) {
                          fatal.set_value(status);
                          if (group != nullptr) group->PostFault(status);
                          eventfd_write(bells.alarm, 1);
                        }));
  if (devices.gpu != nullptr && !settings.is_memory_limit_stated)
    settings.limits.memory = std::min(settings.limits.memory, devices.gpu_memory);
  EDDY_ASSIGN_OR_RETURN(const std::unique_ptr<Carrier> carrier,
                        group != nullptr ? ConnectDevices(*group, devices) : std::unique_ptr<Carrier>());
  Resources resources(settings.limits, devices.chosen(), /*asks_for_credentials=*/!settings.tenants.empty());
  std::unique_ptr<RosterWatcher> roster;
  if (!settings.tenants.empty()) {
    EDDY_ASSIGN_OR_RETURN(roster, RosterWatcher::Start(settings.tenants, resources.tenants));
  }
  // It gives the jobs their last checkpoints when it is destroyed.
  const auto registry = Registry::Open(settings.state_dir, carrier.get(), resources);
  EDDY_RETURN_IF_ERROR(WithContext(registry.status(), "cannot use --state_dir " + Quoted(settings.state_dir)));
  EDDY_RETURN_IF_ERROR((*registry)->Resume());
  const absl::Status status =
      Listen(settings, {resources, **registry, [&] { return roster == nullptr || roster->is_current(); }}, bells);
  // Before the jobs wait for their replicas to stop.
  if (group != nullptr && !status.ok()) group->Abandon(status).IgnoreError();
  std::future<absl::Status> death = fatal.get_future();
  return death.wait_for(std::chrono::seconds(0)) == std::future_status::ready ? death.get() : status;
}

int ExitStatus(const absl::Status& status) {
  if (!status.ok()) std::cerr << absl::StrCat("eddyd: ", status.message(), "\n");
  return status.ok() ? 0 : 1;
}

int ServeInGroup(const ServerSettings& settings, const Bells& bells) {
  const absl::StatusOr<std::unique_ptr<Group>> group =
      Group::Join({.library_folders = settings.mpi_folders,
                   .timeout = settings.group_timeout,
                   .on_stop = [&] { eventfd_write(bells.group_stops, 1); },
                   .on_fault = [&] { eventfd_write(bells.alarm, 1); }});
  if (!group.ok()) return ExitStatus(group.status());
  const int status = ExitStatus((*group)->Leave(Serve(settings, group->get(), bells)));
  // mpirun may kill all members as soon as one exits with an error. So each gives the others a moment to say why they
  // stop, and the leader time for its last checkpoints.
  const absl::Duration for_leader = (*group)->leads() ? absl::ZeroDuration() : settings.shutdown_grace;
  if (status != 0) bells.AwaitSignal(absl::Seconds(1) + for_leader);
  return status;
}

int Main(int argc, char** argv) {
  const absl::StatusOr<ServerSettings> settings = ReadSettings(argc, argv);
  if (!settings.ok()) return ExitStatus(settings.status());
  StartLog(settings->log_level);
  if (settings->probe.has_value()) return ExitStatus(Probe(settings->probe->text()));
  const Bells bells;
  return settings->joins_group ? ServeInGroup(*settings, bells) : ExitStatus(Serve(*settings, nullptr, bells));
}

}  // namespace
}  // namespace eddy::server

int main(int argc, char** argv) { return eddy::server::Main(argc, argv); }
