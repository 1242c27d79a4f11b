#include "server/resources.h"

#include <algorithm>

namespace eddy::server {
namespace {

constexpr std::chrono::seconds kIdleBeforeTrim{10};

}  // namespace

Resources::Resources(const Limits& limits, kernels::Device& device, bool asks_for_credentials)
    : limits(limits),
      device(device),
      host_memory(kernels::NewHostMemory, limits.memory_cache()),
      tenants(limits, asks_for_credentials),
      scheduler(limits.threads),
      sweeper_([this] { Sweep(); }) {}

Resources::~Resources() {
  closing_.Notify();
  sweeper_.join();
}

void Resources::Sweep() {
  const absl::Duration period = std::min(absl::Seconds(1), limits.lease / 4);
  auto last_active = std::chrono::steady_clock::now();
  while (!closing_.WaitForNotificationWithTimeout(period)) {
    const auto now = std::chrono::steady_clock::now();
    for (Tenant* tenant : tenants.All()) {
      tenant->handles.Expire(now);
      tenant->replays.Expire(now);
    }
    if (active.exchange(false, std::memory_order_relaxed)) last_active = now;
    if (now - last_active < kIdleBeforeTrim) continue;
    device.memory().Trim();
    host_memory.Trim();
  }
}

}  // namespace eddy::server
