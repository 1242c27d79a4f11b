// What one run works with.
#ifndef EDDY_CORE_RUNTIME_CONTEXT_H_
#define EDDY_CORE_RUNTIME_CONTEXT_H_

#include <memory>

#include "core/runtime/profile.h"
#include "kernels/device.h"

namespace eddy::runtime {

// Used by one thread at a time. All that it is given must outlive it.
class Context {
 public:
  Context(kernels::Device& device, kernels::MemoryPool& host_memory, kernels::Account& account,
          kernels::RunControl& control)
      : device_(device),
        stream_(device.NewStream(account, control)),
        host_(host_memory.Borrow(account)),
        is_discrete_(device.is_discrete()) {}

  kernels::Device& device() const { return device_; }
  bool is_discrete() const { return is_discrete_; }
  kernels::Stream& stream() const { return *stream_; }
  kernels::Account& account() const { return stream_->account(); }
  absl::Status Poll() const { return stream_->control().Poll(); }

  // Host memory, for the structure of arrays.
  absl::StatusOr<kernels::Buffer> AllocateHost(int64_t bytes) {
    host_allocated_ += bytes;
    return host_->Allocate(bytes, account());
  }
  // The sum of all that was asked for, on the host and the device.
  uint64_t allocated() const { return host_allocated_ + stream_->allocated(); }

  // Null unless the plans that run are to be profiled.
  Profile* profile() const { return profile_; }
  void set_profile(Profile* profile) { profile_ = profile; }
  void BeginPhase(std::string_view phase) const {
    if (profile_ != nullptr) profile_->BeginPhase(phase);
  }

  // Whether calls are to fail at their first NaN or new infinity.
  bool checks_numerics() const { return checks_numerics_; }
  void set_checks_numerics(bool checks) { checks_numerics_ = checks; }

 private:
  kernels::Device& device_;
  std::unique_ptr<kernels::Stream> stream_;
  kernels::MemoryPool::Loan host_;
  const bool is_discrete_;
  bool checks_numerics_ = false;
  uint64_t host_allocated_ = 0;
  Profile* profile_ = nullptr;
};

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_CONTEXT_H_
