#include "core/wire/value.h"

#include <algorithm>

#include "core/ir/error.h"
#include "core/runtime/conform.h"
#include "core/runtime/views.h"
#include "core/wire/types.h"

namespace eddy::wire {

using runtime::Array;
using runtime::Context;
using runtime::Tensor;
using runtime::Value;

absl::StatusOr<Value> DecodeTensor(const v1::Tensor& tensor, Context& context) {
  EDDY_ASSIGN_OR_RETURN(const ir::Type type, DecodeTensorType(tensor));
  const bool ready = type.dtype != ir::DType::kBool && !tensor.data().empty() &&
                     std::ssize(tensor.data()) == ir::ElementCount(type.shape) * ir::ByteWidth(type.dtype);
  if (ready) return runtime::TensorFromBytes(type.dtype, type.shape, tensor.data(), context.stream());
  EDDY_ASSIGN_OR_RETURN(const ir::Literal literal, DecodeLiteral(tensor));
  return runtime::TensorFromBytes(type.dtype, type.shape, literal.bytes(), context.stream());
}

absl::StatusOr<Array> StartList(bool states, const v1::Type& stated, const ir::Type* expected) {
  if (!states && expected == nullptr) return Error(Reason::kInvalidInput, "a list needs its type");
  EDDY_ASSIGN_OR_RETURN(ir::Type type, states ? DecodeType(stated, nullptr) : *expected);
  if (!type.is_array()) return Error(Reason::kInvalidInput, "a list cannot be a tensor of type ", ToString(type));
  std::ranges::replace_if(type.shape, ir::IsSymbol, ir::kUnknown);
  return Array(type.dtype, type.depth, std::move(type.shape));
}

absl::Status AppendElement(Array& array, Value element, Context& context) {
  if (!runtime::IsAbsent(element)) {
    const ir::Type wanted = array.type().Element(), given = runtime::TypeOf(element);
    if (!given.CompatibleWith(wanted)) {
      return Error(Reason::kInvalidInput, "element ", array.size(), " of a list must be ", ToString(wanted),
                   ", but is ", ToString(given));
    }
    EDDY_RETURN_IF_ERROR(runtime::Conform(element, wanted.shape, context));
  }
  return array.Set(array.size(), std::move(element), context);
}

absl::StatusOr<Value> DecodeValue(const v1::Value& value, const ir::Type* expected, Context& context) {
  if (value.has_tensor()) return DecodeTensor(value.tensor(), context);
  if (value.has_remote()) return Error(Reason::kInvalidInput, "a list cannot hold a remote value");
  EDDY_RETURN_IF_ERROR(RequireKnownFields(value));
  if (!value.has_list()) return Value();
  EDDY_RETURN_IF_ERROR(RequireKnownFields(value.list()));
  EDDY_ASSIGN_OR_RETURN(Array array, StartList(value.list().has_type(), value.list().type(), expected));
  const ir::Type element_type = array.type().Element();
  for (const v1::Value& message : value.list().elements()) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    EDDY_ASSIGN_OR_RETURN(Value element, DecodeValue(message, &element_type, context));
    EDDY_RETURN_IF_ERROR(AppendElement(array, std::move(element), context));
  }
  return array;
}

std::optional<int64_t> EncodedSize(const Value& value, bool numbers, int64_t limit) {
  // The most that a varint takes with its tag, and what a value takes beside its sizes and elements.
  constexpr int64_t kNumber = 14, kHeader = 32;
  // Protobuf refuses messages that nest 100 deep, and each level of a list takes two.
  constexpr int kDeepestList = 32;
  int64_t size = kHeader;
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    size += kNumber * tensor->rank() + (numbers ? kNumber * tensor->size() : tensor->bytes());
  } else if (const auto* array = std::get_if<Array>(&value)) {
    if (array->type().depth > kDeepestList || array->size() > limit / kHeader) return std::nullopt;
    size += kNumber * array->type().rank();
    for (int64_t index = 0; index < array->size() && size <= limit; ++index) {
      size += EncodedSize(array->Get(index), numbers, limit - size).value_or(limit);
    }
  }
  return size <= limit ? std::optional(size) : std::nullopt;
}

absl::Status EncodeTensor(Tensor tensor, bool numbers, Context& context, v1::Tensor& out) {
  EDDY_RETURN_IF_ERROR(runtime::MakeRowMajor(tensor, context.stream()));
  std::string bytes(tensor.bytes(), '\0');
  EDDY_RETURN_IF_ERROR(runtime::ReadBytes(tensor, 0, absl::MakeSpan(bytes), context.stream()));
  EDDY_ASSIGN_OR_RETURN(const ir::Literal literal,
                        ir::Literal::FromBytes(tensor.dtype, tensor.shape, std::move(bytes)));
  EncodeLiteral(literal, numbers, out);
  return absl::OkStatus();
}

absl::Status EncodeValue(const Value& value, bool numbers, Context& context, v1::Value& out) {
  if (const auto* tensor = std::get_if<Tensor>(&value))
    return EncodeTensor(*tensor, numbers, context, *out.mutable_tensor());
  if (const auto* array = std::get_if<Array>(&value)) {
    v1::List& list = *out.mutable_list();
    EncodeType(array->type(), nullptr, *list.mutable_type());
    for (int64_t index = 0; index < array->size(); ++index) {
      EDDY_RETURN_IF_ERROR(EncodeValue(array->Get(index), numbers, context, *list.add_elements()));
    }
  }
  return absl::OkStatus();
}

}  // namespace eddy::wire
