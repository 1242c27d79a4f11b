#include "server/tenancy/quota.h"

#include "core/ir/error.h"

namespace eddy::server {
namespace {

bool TakeFrom(std::atomic<int64_t>& used, int64_t limit, int64_t count) {
  int64_t before = used.load();
  do {
    if (count > limit - before) return false;
  } while (!used.compare_exchange_weak(before, before + count));
  return true;
}

}  // namespace

Quota::Claim::~Claim() {
  if (quota_ == nullptr) return;
  quota_->whole_.used -= count_;
  quota_->used_ -= count_;
}

absl::StatusOr<Quota::Claim> Quota::Take(int64_t count) {
  if (!TakeFrom(used_, limit(), count)) return Refusal(/*is_own=*/true);
  if (!TakeFrom(whole_.used, whole_.limit, count)) {
    used_ -= count;
    return Refusal(/*is_own=*/false);
  }
  Claim claim;
  claim.quota_ = this;
  claim.count_ = count;
  return claim;
}

absl::Status Quota::Admit(Usage usage) const {
  if (usage.own > limit() - used_) return Refusal(/*is_own=*/true);
  return usage.all > whole_.limit - whole_.used ? Refusal(/*is_own=*/false) : absl::OkStatus();
}

absl::Status Quota::Refusal(bool is_own) const {
  if (is_own && limit() < whole_.limit)
    return Error(Reason::kQuotaExceeded, "this would pass the tenant's quota of ", limit(), " ", whole_.things);
  return Error(Reason::kQuotaExceeded, "this would pass the server's limit of ", whole_.limit, " ", whole_.things, " (",
               whole_.flag, ")");
}

}  // namespace eddy::server
