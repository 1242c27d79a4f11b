#include "server/call.h"

#include "core/wire/types.h"
#include "core/wire/value.h"

namespace eddy::server {

Call::~Call() {
  for (const std::string& handle : made_) tenant().handles.Release(handle);
}

absl::StatusOr<Key> Call::KeyOf(std::string_view name) const {
  constexpr size_t kLongestName = 256;
  if (name.empty() || name.size() > kLongestName)
    return Error(Reason::kInvalidInput, "a name must have from 1 to ", kLongestName, " bytes, but ", Quoted(name),
                 " has ", name.size());
  if (name.starts_with('@'))
    return Error(Reason::kInvalidInput, "the name ", Quoted(name),
                 " starts with '@', which marks another tenant's job");
  return Key{tenant().name, std::string(name)};
}

absl::StatusOr<std::string> Call::Store(Stored stored) {
  // Any other call may use it from now on.
  EDDY_RETURN_IF_ERROR(Synchronize());
  EDDY_ASSIGN_OR_RETURN(std::string handle, tenant().handles.Add(std::move(stored)));
  return made_.emplace_back(std::move(handle));
}

void Call::Release(const google::protobuf::RepeatedPtrField<std::string>& handles) {
  for (const std::string& handle : handles) tenant().handles.Release(handle);
}

void Call::Commit() {
  made_.clear();
  for (const std::string& handle : std::exchange(used_up_, {})) tenant().handles.Release(handle);
}

absl::Status Call::Reserve(int64_t bytes, std::string_view purpose) {
  // As for a message.
  constexpr int64_t kFreeBytes = 16 << 10;
  if (bytes <= kFreeBytes) return absl::OkStatus();
  absl::StatusOr<kernels::Reservation> room = kernels::Reservation::Make(tenant().memory, bytes);
  if (!room.ok()) return WithContext(room.status(), purpose);
  reserved_.push_back(*std::move(room));
  return absl::OkStatus();
}

absl::StatusOr<runtime::Value> Call::Decode(const v1::Value& value, const ir::Type& expected) {
  if (!value.has_remote()) return wire::DecodeValue(value, &expected, context());
  EDDY_ASSIGN_OR_RETURN(StoredValue stored, Find<StoredValue>(value.remote().handle()));
  return std::move(stored.value);
}

absl::StatusOr<runtime::Tensor> Call::DecodeTensor(const v1::Value& value) {
  if (!value.has_list()) {
    EDDY_ASSIGN_OR_RETURN(runtime::Value decoded, Decode(value, {}));
    if (auto* tensor = std::get_if<runtime::Tensor>(&decoded)) return std::move(*tensor);
  }
  return Error(Reason::kInvalidInput, "it must be a tensor");
}

absl::StatusOr<training::NamedValues> Call::DecodeTensors(const google::protobuf::Map<std::string, v1::Value>& values,
                                                          std::string_view what) {
  training::NamedValues tensors;
  for (const auto& [name, message] : values) {
    absl::StatusOr<runtime::Tensor> tensor = DecodeTensor(message);
    if (!tensor.ok()) return WithContext(tensor.status(), absl::StrCat(what, " ", Quoted(name)));
    tensors[name] = *std::move(tensor);
  }
  return tensors;
}

absl::StatusOr<engine::Values> Call::DecodeInputs(const google::protobuf::Map<std::string, v1::Value>& inputs,
                                                  const engine::Function& function) {
  EDDY_RETURN_IF_ERROR(Reserve(function.input_count() * int64_t{sizeof(runtime::Value)}, "the inputs"));
  engine::Values values(function.input_count());
  for (const auto& [name, message] : inputs) {
    EDDY_ASSIGN_OR_RETURN(const int index, function.FindInput(name));
    absl::StatusOr<runtime::Value> value = Decode(message, function.source().body().arguments[index]->type);
    if (value.ok() && runtime::IsAbsent(*value)) value = Error(Reason::kInvalidInput, "it has no value");
    if (!value.ok()) return WithContext(value.status(), absl::StrCat("input ", Quoted(name)));
    values[index] = *std::move(value);
  }
  return values;
}

absl::Status Call::Encode(runtime::Value value, const v1::CallOptions& options, int64_t& room, v1::Value& out) {
  constexpr int64_t kLargestCopy = 256;
  EDDY_RETURN_IF_ERROR(context().Poll());
  const auto* tensor = std::get_if<runtime::Tensor>(&value);
  const bool copied = options.resident() && tensor != nullptr && tensor->bytes() <= kLargestCopy;
  const std::optional<int64_t> size =
      !options.resident() || copied ? wire::EncodedSize(value, options.numbers(), room) : std::nullopt;
  if (size.has_value()) {
    room -= *size;
    if (!copied) return wire::EncodeValue(value, options.numbers(), context(), out);
    EDDY_RETURN_IF_ERROR(
        wire::EncodeTensor(*tensor, options.numbers(), context(), *out.mutable_remote()->mutable_copy()));
  }
  return EncodeRemote(std::move(value), *out.mutable_remote());
}

absl::Status Call::EncodeRemote(runtime::Value value, v1::RemoteValue& out) {
  wire::EncodeType(runtime::TypeOf(value), nullptr, *out.mutable_type());
  EDDY_ASSIGN_OR_RETURN(*out.mutable_handle(), Store(StoredValue{std::move(value)}));
  return absl::OkStatus();
}

}  // namespace eddy::server
