#include "core/ir/pace.h"

#include <utility>

#include "absl/cleanup/cleanup.h"

namespace eddy::ir {
namespace {

// No other file can name it, so only Paced catches it.
struct Abandoned {
  absl::Status reason;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local const Overseer* current = nullptr;

}  // namespace

absl::Status Paced(Overseer overseer, absl::FunctionRef<absl::Status()> work) {
  const absl::Cleanup restore = [outer = std::exchange(current, &overseer)] { current = outer; };
  try {
    return work();
  } catch (const Abandoned& abandoned) {
    return abandoned.reason;
  }
}

void Pace(int64_t bytes) {
  if (current == nullptr) return;
  if (absl::Status status = (*current)(bytes); !status.ok()) throw Abandoned{std::move(status)};
}

void PaceWithoutStopping() {
  if (current != nullptr) (*current)(0).IgnoreError();
}

}  // namespace eddy::ir
