// Figures for Prometheus. docs/operation.md lists them.
#ifndef EDDY_SERVER_OPERATION_METRICS_H_
#define EDDY_SERVER_OPERATION_METRICS_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/operation/call_record.h"

namespace eddy::server {

class Registry;
class Resources;

// Serves them over HTTP, at /metrics. Thread-safe.
class Metrics {
 public:
  // They must outlive it.
  struct Sources {
    Resources& resources;
    Registry& registry;
    std::function<bool()> are_tenants_current;
  };

  // `address` is HOST:PORT.
  static absl::StatusOr<std::unique_ptr<Metrics>> Start(const std::string& address, const Sources& sources);
  virtual ~Metrics() = default;

  virtual int port() const = 0;
  virtual void Count(const CallRecord& call) = 0;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_OPERATION_METRICS_H_
