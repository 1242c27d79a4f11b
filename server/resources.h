// All that the server's calls share.
#ifndef EDDY_SERVER_RESOURCES_H_
#define EDDY_SERVER_RESOURCES_H_

#include <chrono>
#include <memory>
#include <thread>

#include "absl/synchronization/notification.h"
#include "kernels/device.h"
#include "server/handle_store.h"
#include "server/replay_cache.h"
#include "server/scheduler.h"

namespace eddy::server {

struct Limits {
  int threads;
  int64_t memory;
  std::chrono::nanoseconds lease;

  // How many freed bytes a memory pool keeps for reuse.
  int64_t memory_cache() const { return std::min(memory / 8, int64_t{2} << 30); }
};

// Thread-safe. In the background it ends leases, and returns cached memory while the server is idle.
class Resources {
 public:
  // The device must outlive them.
  Resources(const Limits& limits, kernels::Device& device);
  ~Resources();

  const Limits limits;
  kernels::Account account;
  kernels::Device& device;
  kernels::MemoryPool host_memory;
  HandleStore handles;
  ReplayCache replays;
  Scheduler scheduler;
  // Set by each call that computes.
  std::atomic<bool> active = false;

 private:
  void Sweep();

  absl::Notification closing_;
  std::thread sweeper_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_RESOURCES_H_
