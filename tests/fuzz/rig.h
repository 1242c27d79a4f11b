// The limits under which a fuzzer tries one input.
#ifndef EDDY_TESTS_FUZZ_RIG_H_
#define EDDY_TESTS_FUZZ_RIG_H_

#include <chrono>
#include <memory>

#include "absl/log/check.h"
#include "core/runtime/context.h"
#include "kernels/cpu/cpu_device.h"

namespace eddy::fuzz {

// Stops endless loops and huge tensors as a server would. Work that never polls is left to libFuzzer's time-out.
class Patience final : public kernels::RunControl {
 public:
  Patience() { interrupted_ = true; }

  void Renew(int64_t polls) {
    polls_left_ = polls;
    end_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  }

 private:
  absl::Status Attend() override {
    if (--polls_left_ >= 0 && std::chrono::steady_clock::now() < end_) return absl::OkStatus();
    return absl::CancelledError("the input has had its share");
  }

  int64_t polls_left_ = 0;
  std::chrono::steady_clock::time_point end_;
};

// It must outlive all that is made in its context, and then finds any memory that is still charged.
class Rig {
 public:
  ~Rig() {
    context_.reset();
    CHECK_EQ(account_.used(), 0) << "bytes stay charged";
  }

  // For one call, which may poll so many times.
  runtime::Context& Call(int64_t polls) {
    patience_.Renew(polls);
    return *context_;
  }

 private:
  // Its compiler is slow to start. It keeps no freed block, so that the sanitizer sees them go.
  static kernels::Device& Device() {
    static kernels::Device* const device = kernels::cpu::NewDevice(/*threads=*/1, /*cache_limit=*/0).release();
    return *device;
  }

  kernels::Account account_{int64_t{32} << 20};
  kernels::MemoryPool host_{kernels::NewHostMemory, 0};
  Patience patience_;
  std::unique_ptr<runtime::Context> context_ = std::make_unique<runtime::Context>(Device(), host_, account_, patience_);
};

// Whether it succeeded. An input may be refused, but not as a fault of the server's, nor in words that cannot be sent.
bool Succeeded(const absl::Status& status);

}  // namespace eddy::fuzz

#endif  // EDDY_TESTS_FUZZ_RIG_H_
