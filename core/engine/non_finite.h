// Looks through a value for NaN and infinities, on the host.
#ifndef EDDY_CORE_ENGINE_NON_FINITE_H_
#define EDDY_CORE_ENGINE_NON_FINITE_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "core/runtime/value.h"

namespace eddy::engine {

// From the least alarming to the most.
enum class NonFinite { kNothing, kMinusInfinity, kInfinity, kNaN };

// "a NaN" or "an infinity".
std::string_view Name(NonFinite found);

// The worst that the value holds, or any that is at least `enough`. The value may be absent, and of any type.
absl::StatusOr<NonFinite> FindNonFinite(const runtime::Value& value, runtime::Context& context,
                                        NonFinite enough = NonFinite::kNaN);

}  // namespace eddy::engine

#endif  // EDDY_CORE_ENGINE_NON_FINITE_H_
