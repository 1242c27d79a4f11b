// What one run works with.
#ifndef EDDY_CORE_RUNTIME_CONTEXT_H_
#define EDDY_CORE_RUNTIME_CONTEXT_H_

#include <memory>

#include "kernels/device.h"

namespace eddy::runtime {

// Used by one thread at a time. All that it is given must outlive it.
class Context {
 public:
  Context(kernels::Device& device, kernels::MemoryPool& host_memory, kernels::Account& account,
          kernels::RunControl& control)
      : device_(device), stream_(device.NewStream(account, control)), host_(host_memory.Borrow()) {}

  kernels::Device& device() const { return device_; }
  kernels::Stream& stream() const { return *stream_; }
  kernels::Account& account() const { return stream_->account(); }
  absl::Status Poll() const { return stream_->control().Poll(); }

  // Host memory, for the structure of arrays.
  absl::StatusOr<kernels::Buffer> AllocateHost(int64_t bytes) { return host_->Allocate(bytes, account()); }

 private:
  kernels::Device& device_;
  std::unique_ptr<kernels::Stream> stream_;
  kernels::MemoryPool::Loan host_;
};

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_CONTEXT_H_
