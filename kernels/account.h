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
  // Whether its blocks are cleared of what another account left in them.
  enum class Isolation { kNone, kCleared };

  explicit Account(int64_t limit) : limit_(limit) {}
  // A tenant's share: what is charged to it is charged to `whole` too.
  Account(int64_t limit, Account& whole, Isolation isolation) : whole_(&whole), isolation_(isolation), limit_(limit) {}

  absl::Status Charge(int64_t bytes) {
    if (!Take(bytes)) return Refusal(bytes);
    if (whole_ == nullptr || whole_->Take(bytes)) return absl::OkStatus();
    used_.fetch_sub(bytes, std::memory_order_relaxed);
    return whole_->Refusal(bytes);
  }
  void Refund(int64_t bytes) {
    used_.fetch_sub(bytes, std::memory_order_relaxed);
    if (whole_ != nullptr) whole_->used_.fetch_sub(bytes, std::memory_order_relaxed);
  }

  int64_t used() const { return used_.load(std::memory_order_relaxed); }
  int64_t limit() const { return limit_.load(std::memory_order_relaxed); }
  // What is charged already may then be above it.
  void set_limit(int64_t limit) { limit_.store(limit, std::memory_order_relaxed); }
  Isolation isolation() const { return isolation_; }
  // Itself, unless it is a share.
  const Account& whole() const { return whole_ != nullptr ? *whole_ : *this; }

 private:
  bool Take(int64_t bytes) {
    int64_t before = used();
    do {
      if (bytes > limit() - before) return false;
    } while (!used_.compare_exchange_weak(before, before + bytes, std::memory_order_relaxed));
    return true;
  }
  absl::Status Refusal(int64_t bytes) const;

  Account* const whole_ = nullptr;
  const Isolation isolation_ = Isolation::kNone;
  std::atomic<int64_t> limit_;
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
