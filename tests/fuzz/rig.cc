#include "tests/fuzz/rig.h"

#include "core/ir/error.h"

namespace eddy::fuzz {

bool Succeeded(const absl::Status& status) {
  CHECK(!absl::IsInternal(status) && !absl::IsUnknown(status) && IsUtf8(status.message())) << status;
  return status.ok();
}

}  // namespace eddy::fuzz
