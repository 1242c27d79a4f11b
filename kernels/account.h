// Who pays for memory.
#ifndef EDDY_KERNELS_ACCOUNT_H_
#define EDDY_KERNELS_ACCOUNT_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace eddy::kernels {

// A limit on bytes. Thread-safe and lock-free. It must outlive all that is charged to it.
class Account {
 public:
  explicit Account(int64_t limit) : limit_(limit) {}

  absl::Status Charge(int64_t bytes) {
    int64_t used = used_.load(std::memory_order_relaxed);
    do {
      if (bytes > limit_ - used) return Refusal(bytes);
    } while (!used_.compare_exchange_weak(used, used + bytes, std::memory_order_relaxed));
    return absl::OkStatus();
  }
  void Refund(int64_t bytes) { used_.fetch_sub(bytes, std::memory_order_relaxed); }

  int64_t used() const { return used_.load(std::memory_order_relaxed); }
  int64_t limit() const { return limit_; }

 private:
  absl::Status Refusal(int64_t bytes) const;

  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

// Bytes that stay charged for as long as this lives, for memory that does not come from an Arena.
class Reservation {
 public:
  Reservation() = default;
  static absl::StatusOr<Reservation> Make(Account& account, int64_t bytes);

  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() {
    if (account_ != nullptr) account_->Refund(bytes_);
  }

 private:
  Account* account_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_ACCOUNT_H_
