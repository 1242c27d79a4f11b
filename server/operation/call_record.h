// What is told of each call that has ended.
#ifndef EDDY_SERVER_OPERATION_CALL_RECORD_H_
#define EDDY_SERVER_OPERATION_CALL_RECORD_H_

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace eddy::server {

struct CallRecord {
  std::string_view method;
  // Empty if the caller is unknown.
  std::string_view tenant;
  std::string_view request_id;
  // It costs a little, and so is found only when it is wanted.
  std::function<std::string()> peer;
  const absl::Status& status;
  absl::Duration time;
};

// It is called from many threads at once.
using CallObserver = std::function<void(const CallRecord&)>;

}  // namespace eddy::server

#endif  // EDDY_SERVER_OPERATION_CALL_RECORD_H_
