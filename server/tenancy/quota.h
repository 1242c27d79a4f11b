// A limit on how many of something there may be at a time.
#ifndef EDDY_SERVER_TENANCY_QUOTA_H_
#define EDDY_SERVER_TENANCY_QUOTA_H_

#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace eddy::server {

// A tenant's limit, within the server's. Thread-safe and lock-free. It must outlive its claims.
class Quota {
 public:
  // The server's. Errors name the `things` and the flag.
  struct Whole {
    const std::string_view things, flag;
    const int64_t limit;
    std::atomic<int64_t> used = 0;
  };

  // Counts for as long as it lives.
  class Claim {
   public:
    Claim() = default;
    Claim(Claim&& other) noexcept { *this = std::move(other); }
    Claim& operator=(Claim&& other) noexcept {
      std::swap(quota_, other.quota_);
      std::swap(count_, other.count_);
      return *this;
    }
    ~Claim();

   private:
    friend class Quota;
    Quota* quota_ = nullptr;
    int64_t count_ = 0;
  };

  // What is counted elsewhere, of the tenant's and of all tenants'.
  struct Usage {
    int64_t own, all;
  };

  explicit Quota(Whole& whole) : whole_(whole), limit_(whole.limit) {}

  absl::StatusOr<Claim> Take(int64_t count = 1);
  // Whether there is room for this beside the claims.
  absl::Status Admit(Usage usage) const;

  int64_t used() const { return used_.load(std::memory_order_relaxed); }
  int64_t limit() const { return limit_.load(std::memory_order_relaxed); }
  // What is claimed already may then be above it.
  void set_limit(int64_t limit) { limit_.store(limit, std::memory_order_relaxed); }

 private:
  absl::Status Refusal(bool is_own) const;

  Whole& whole_;
  std::atomic<int64_t> limit_, used_ = 0;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_QUOTA_H_
