// How a run is stopped, or made to share its core.
#ifndef EDDY_KERNELS_RUN_CONTROL_H_
#define EDDY_KERNELS_RUN_CONTROL_H_

#include <atomic>

#include "absl/base/optimization.h"
#include "absl/status/status.h"

namespace eddy::kernels {

// This base never interrupts.
class RunControl {
 public:
  virtual ~RunControl() = default;

  // Called by the run's own thread, on each trip of a loop and between the tiles of a large kernel. It may block while
  // another run has its turn. After one error, every later call gives that error.
  absl::Status Poll() {
    return ABSL_PREDICT_FALSE(interrupted_.load(std::memory_order_relaxed)) ? Attend() : absl::OkStatus();
  }

  // While this is false, Poll has nothing to do.
  const std::atomic<bool>& interrupted() const { return interrupted_; }

 protected:
  virtual absl::Status Attend() { return absl::OkStatus(); }

  // Any thread sets this to have the next Poll call Attend.
  std::atomic<bool> interrupted_ = false;
};

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_RUN_CONTROL_H_
