#include "kernels/account.h"

#include "core/ir/error.h"

namespace eddy::kernels {

absl::Status Account::Refusal(int64_t bytes) const {
  const bool is_quota = whole_ != nullptr && limit() < whole_->limit();
  return Error(Reason::kMemoryLimit, "cannot allocate ", bytes, " bytes: ", used(), " of the ",
               is_quota ? "tenant's memory quota" : "memory limit", " of ", limit(), " bytes are in use");
}

absl::StatusOr<Reservation> Reservation::Make(Account& account, int64_t bytes) {
  EDDY_RETURN_IF_ERROR(account.Charge(bytes));
  Reservation reservation;
  reservation.account_ = &account;
  reservation.bytes_ = bytes;
  return reservation;
}

}  // namespace eddy::kernels
