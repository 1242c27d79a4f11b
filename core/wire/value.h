// Values that travel whole within one message.
#ifndef EDDY_CORE_WIRE_VALUE_H_
#define EDDY_CORE_WIRE_VALUE_H_

#include <optional>

#include "absl/status/statusor.h"
#include "core/runtime/value.h"
#include "eddy/v1/tensor.pb.h"

namespace eddy::wire {

absl::StatusOr<runtime::Value> DecodeTensor(const v1::Tensor& tensor, runtime::Context& context);

// For a value that is not remote. A list that states no type takes `expected`, which may be null.
absl::StatusOr<runtime::Value> DecodeValue(const v1::Value& value, const ir::Type* expected, runtime::Context& context);

// An empty array for a list with this type, if it `states` one, or else with `expected`.
absl::StatusOr<runtime::Array> StartList(bool states, const v1::Type& type, const ir::Type* expected);
// Checks an element, which may be absent, against the array's type, and appends it.
absl::Status AppendElement(runtime::Array& array, runtime::Value element, runtime::Context& context);

// An upper bound on the bytes that EncodeValue takes, or nothing if that is more than `limit`.
std::optional<int64_t> EncodedSize(const runtime::Value& value, bool numbers, int64_t limit);

// With `numbers`, elements go as `floats` or `ints`.
absl::Status EncodeTensor(runtime::Tensor tensor, bool numbers, runtime::Context& context, v1::Tensor& out);
absl::Status EncodeValue(const runtime::Value& value, bool numbers, runtime::Context& context, v1::Value& out);

}  // namespace eddy::wire

#endif  // EDDY_CORE_WIRE_VALUE_H_
