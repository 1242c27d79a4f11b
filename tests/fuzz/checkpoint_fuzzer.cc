// Any bytes, as a checkpoint's file of tensors. The seal is made to fit, so that the reader cannot rely on it.
#include <sys/mman.h>

#include <cstring>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "core/ir/literal.h"
#include "core/runtime/views.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "server/state/descriptor.h"
#include "server/state/tensor_file.h"
#include "tests/fuzz/any_field.h"
#include "tests/fuzz/rig.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

namespace eddy::fuzz {
namespace {

using Length = uint64_t;

// Has each tensor's bytes follow the last one's, as many as its shape needs, and returns their number.
size_t LayOut(google::protobuf::Struct& header) {
  double end = 0;
  for (auto& [name, entry] : *header.mutable_fields()) {
    if (name == "__metadata__") continue;
    auto& fields = *entry.mutable_struct_value()->mutable_fields();
    const std::optional<ir::DType> dtype = ir::FindDType(absl::AsciiStrToLower(fields["dtype"].string_value()));
    double bytes = ir::ByteWidth(dtype.value_or(ir::DType::kU8));
    for (const auto& size : fields["shape"].list_value().values()) bytes *= size.number_value();
    auto& span = *fields["data_offsets"].mutable_list_value() = {};
    span.add_values()->set_number_value(end);
    span.add_values()->set_number_value(end += bytes);
  }
  return end >= 0 && end < 1 << 20 ? static_cast<size_t>(end) : 0;
}

// With a field of its header changed, since libFuzzer sees nothing within the JSON parser. Empty if it has no header.
std::string WithAnotherHeader(std::string_view file, Dice& dice) {
  Length length = 0;
  if (file.size() < sizeof(length)) return "";
  std::memcpy(&length, file.data(), sizeof(length));
  file.remove_prefix(sizeof(length));
  google::protobuf::Struct header;
  if (length > file.size() || !google::protobuf::util::JsonStringToMessage(file.substr(0, length), &header).ok())
    return "";
  std::string json, elements(file.substr(length));
  MutateAnyField(header, dice);
  if (dice.OneIn(2)) elements.resize(LayOut(header), '\x02');
  if (!google::protobuf::util::MessageToJsonString(header, &json).ok()) return "";
  length = json.size();
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&length), sizeof(length)), json, elements);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const server::Descriptor file(memfd_create("checkpoint", MFD_CLOEXEC));
  const server::Seal seal = {static_cast<int64_t>(size), static_cast<uint32_t>(absl::ComputeCrc32c({data, size}))};
  CHECK_EQ(write(file.get(), data, size), seal.bytes);

  Rig rig;
  runtime::Context& context = rig.Call(1'000'000);
  const auto tensors = server::ReadTensorFile(absl::StrCat("/proc/self/fd/", file.get()), seal, context);
  if (!Succeeded(tensors.status())) return 0;
  Length length = 0;
  std::memcpy(&length, data, sizeof(length));
  size_t accounted = sizeof(length) + length;
  for (const auto& [name, tensor] : *tensors) {
    CHECK_OK(ir::CheckTensorShape(tensor.shape));
    std::string bytes(tensor.bytes(), '\0');
    CHECK_OK(runtime::ReadBytes(tensor, 0, absl::MakeSpan(bytes), context.stream()));
    if (tensor.dtype == ir::DType::kBool) CHECK_EQ(bytes.find_first_not_of(std::string_view("\0\1", 2)), bytes.npos);
    accounted += bytes.size();
  }
  CHECK_EQ(accounted, size) << "the tensors do not fill the file";
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  Dice dice(seed);
  const std::string changed = dice.OneIn(3) ? "" : WithAnotherHeader({data, size}, dice);
  return changed.empty() || changed.size() > room ? LLVMFuzzerMutate(data, size, room) : changed.copy(data, room);
}

}  // namespace eddy::fuzz
