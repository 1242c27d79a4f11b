// The protobuf forms of dtypes, types and constant tensors.
#ifndef EDDY_CORE_WIRE_TYPES_H_
#define EDDY_CORE_WIRE_TYPES_H_

#include "absl/status/statusor.h"
#include "core/ir/error.h"
#include "core/ir/program.h"
#include "eddy/v1/tensor.pb.h"

namespace eddy::wire {

inline absl::Status UnknownField(const google::protobuf::UnknownFieldSet& fields, std::string_view message) {
  return Error(Reason::kUnknownField, "this server does not know field ", fields.field(0).number(), " of ", message,
               "; upgrade the server");
}

// Fails if the message has fields that a later version added, since ignoring them could change its meaning in silence.
template <typename Message>
absl::Status RequireKnownFields(const Message& message) {
  return message.unknown_fields().empty() ? absl::OkStatus()
                                          : UnknownField(message.unknown_fields(), message.GetTypeName());
}

absl::StatusOr<ir::DType> DecodeDType(int dtype);
v1::Dtype EncodeDType(ir::DType dtype);

// The program gives names their symbols. Without one, a named size is unknown.
absl::StatusOr<ir::Type> DecodeType(const v1::Type& type, ir::Program* program);
void EncodeType(const ir::Type& type, const ir::Program* program, v1::Type& out);

// The dtype and shape that a tensor states.
absl::StatusOr<ir::Type> DecodeTensorType(const v1::Tensor& tensor);
absl::StatusOr<ir::Literal> DecodeLiteral(const v1::Tensor& tensor);
// With `numbers`, as `floats` or `ints`.
void EncodeLiteral(const ir::Literal& literal, bool numbers, v1::Tensor& out);

}  // namespace eddy::wire

#endif  // EDDY_CORE_WIRE_TYPES_H_
