// All that the server's calls share.
#ifndef EDDY_SERVER_RESOURCES_H_
#define EDDY_SERVER_RESOURCES_H_

#include <atomic>
#include <thread>

#include "absl/synchronization/notification.h"
#include "kernels/device.h"
#include "server/tenancy/tenants.h"

namespace eddy::server {

// Thread-safe. In the background it ends leases, and returns cached memory while the server is idle.
class Resources {
 public:
  // The device must outlive them.
  Resources(const Limits& limits, kernels::Device& device, bool asks_for_credentials);
  ~Resources();

  const Limits limits;
  kernels::Device& device;
  kernels::MemoryPool host_memory;
  Tenants tenants;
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
