#include "core/runtime/supervision.h"

#include <algorithm>

#include "core/ir/pace.h"
#include "core/runtime/heap_meter.h"
#include "kernels/freed_pages.h"

namespace eddy::runtime {
namespace {

// Working memory is charged in steps of this size, and the first is free, as a thread's stack is.
constexpr int64_t kStep = int64_t{64} << 10;

void Refund(kernels::Account& account, int64_t bytes) {
  if (bytes == 0) return;
  kernels::ReleaseFreedPages(bytes);
  account.Refund(bytes);
}

// The charge never falls while the work goes on, because what that frees stays resident.
class Supervisor {
 public:
  explicit Supervisor(Context& context) : account_(context.account()), control_(context.stream().control()) {}
  ~Supervisor() { Refund(account_, charged_); }

  absl::Status Step(int64_t coming) {
    // A block that was not announced is heard of only after it is made, so there is room ahead for the next: a table
    // that doubles copies as much as it held. The eighth is for the gaps between blocks.
    const int64_t block = meter_.TakeLargestBlock();
    if (block > announced_ + announced_ / 8) headroom_ = std::max(headroom_, block);
    announced_ = coming;
    const int64_t wanted = meter_.net() + meter_.net() / 8 + std::max(coming, headroom_);
    if (wanted > charged_ + kStep && refusal_.ok()) refusal_ = Cover(wanted);
    if (!refusal_.ok()) return refusal_;
    return control_.Poll();
  }

  absl::StatusOr<HeapCharge> Finish() {
    EDDY_RETURN_IF_ERROR(refusal_);
    const int64_t kept = std::max<int64_t>(meter_.net(), 0);
    if (kept > charged_) EDDY_RETURN_IF_ERROR(Cover(kept));
    charged_ -= kept;
    return HeapCharge(account_, kept);
  }

 private:
  absl::Status Cover(int64_t bytes) {
    EDDY_RETURN_IF_ERROR(WithContext(account_.Charge(bytes - charged_),
                                     absl::StrCat("the work on the program needs ", bytes, " bytes or more")));
    charged_ = bytes;
    return absl::OkStatus();
  }

  kernels::Account& account_;
  kernels::RunControl& control_;
  HeapMeter meter_;
  int64_t charged_ = 0;
  int64_t announced_ = 0;
  int64_t headroom_ = 0;
  absl::Status refusal_;
};

}  // namespace

HeapCharge::~HeapCharge() {
  if (account_ != nullptr) Refund(*account_, bytes_);
}

absl::StatusOr<HeapCharge> Supervise(Context& context, absl::FunctionRef<absl::Status()> work) {
  Supervisor supervisor(context);
  EDDY_RETURN_IF_ERROR(ir::Paced([&](int64_t coming) { return supervisor.Step(coming); }, work));
  return supervisor.Finish();
}

}  // namespace eddy::runtime
