// Has a loop compiled once it has run for long enough, and runs it so.
#ifndef EDDY_CORE_RUNTIME_NATIVE_LOOP_H_
#define EDDY_CORE_RUNTIME_NATIVE_LOOP_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/base/call_once.h"
#include "absl/status/statusor.h"
#include "core/runtime/routine_writer.h"

namespace eddy::runtime {

// Thread-safe. Compiled code gives the interpreter's bits, so a run may change over between any two trips.
class NativeLoop {
 public:
  void CountTrips(int64_t trips) {
    if (trips_.load(std::memory_order_relaxed) < kTripsBeforeCompiling)
      trips_.fetch_add(trips, std::memory_order_relaxed);
  }

  // If there is compiled code for `loop`, runs its remaining trips on the state in its slots, and returns true.
  absl::StatusOr<bool> TryRun(Frame& frame, const Instruction& loop);

 private:
  // By then the interpreter has spent about a tenth of what compiling takes.
  static constexpr int64_t kTripsBeforeCompiling = 4096;

  std::atomic<int64_t> trips_ = 0;
  absl::once_flag requested_;
  Routine routine_;
  std::unique_ptr<kernels::CompiledRoutine> code_;
};

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_NATIVE_LOOP_H_
