#include "server/state/tensor_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/ir/literal.h"
#include "core/runtime/views.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "server/state/descriptor.h"
#include "server/state/disk_error.h"

namespace eddy::server {
namespace {

using Json = google::protobuf::Value;
using runtime::Tensor;

constexpr int64_t kChunkBytes = 4 << 20, kLongestHeader = 100'000'000;

class File {
 public:
  File(const std::filesystem::path& path, int flags)
      : name_(path.filename()), file_(open(path.c_str(), flags | O_CLOEXEC, 0600)) {}

  bool is_open() const { return file_.is_open(); }
  int descriptor() const { return file_.get(); }
  // Of what has been read or written.
  Seal seal() const { return {bytes_, static_cast<uint32_t>(crc_)}; }

  absl::Status Failure(std::string_view verb) const { return DiskError(absl::StrCat("cannot ", verb, " ", name_)); }
  template <typename... Parts>
  absl::Status Damage(const Parts&... parts) const {
    return Error(Reason::kDamagedState, "the file ", name_, " ", parts...);
  }

  absl::Status Write(std::string_view bytes) {
    Count(bytes);
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor(), bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) return Failure("write");
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return absl::OkStatus();
  }

  absl::Status Read(int64_t size, std::string& bytes) {
    bytes.resize(size);
    for (int64_t done = 0; done < size;) {
      const ssize_t count = read(descriptor(), bytes.data() + done, size - done);
      if (count == 0) return Damage("ends early");
      if (count < 0 && errno != EINTR) return Failure("read");
      done += std::max<ssize_t>(count, 0);
    }
    Count(bytes);
    return absl::OkStatus();
  }

 private:
  void Count(std::string_view bytes) {
    bytes_ += std::ssize(bytes);
    crc_ = absl::ExtendCrc32c(crc_, bytes);
  }

  const std::string name_;
  const Descriptor file_;
  int64_t bytes_ = 0;
  absl::crc32c_t crc_{0};
};

absl::StatusOr<std::string> HeaderOf(const std::vector<const Tensors::value_type*>& tensors) {
  std::string json = R"({"__metadata__":{"eddy_format":"1"})";
  int64_t offset = 0;
  for (const auto* each : tensors) {
    const auto& [name, tensor] = *each;
    Json text;
    text.set_string_value(name);
    std::string quoted;
    EDDY_RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(text, &quoted));
    absl::SubstituteAndAppend(&json, R"(,$0:{"dtype":"$1","shape":[$2],"data_offsets":[$3,$4]})", quoted,
                              absl::AsciiStrToUpper(Name(tensor.dtype)), absl::StrJoin(tensor.shape, ","), offset,
                              offset + tensor.bytes());
    offset += tensor.bytes();
  }
  json += "}";
  json.resize((json.size() + 7) / 8 * 8, ' ');
  if (std::ssize(json) > kLongestHeader)
    return Error(Reason::kLimitExceeded, "the names of the tensors are too many or too long for one file");
  const uint64_t length = json.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + json;
}

struct Described {
  std::string name;
  ir::DType dtype;
  ir::Shape shape;
  int64_t begin, end;
};

std::optional<ir::Ints> Counts(const Json& list) {
  constexpr double kGreatestExact = 0x1p53;
  ir::Ints counts;
  for (const Json& each : list.list_value().values()) {
    const double x = each.number_value();
    if (!each.has_number_value() || !(x >= 0 && x <= kGreatestExact) || x != std::floor(x)) return std::nullopt;
    counts.push_back(static_cast<int64_t>(x));
  }
  return list.has_list_value() ? std::optional(counts) : std::nullopt;
}

// In the order of their bytes, which must fill so many exactly.
std::optional<std::vector<Described>> ParseHeader(std::string_view json, int64_t data_bytes) {
  google::protobuf::Struct header;
  if (!google::protobuf::util::JsonStringToMessage(json, &header).ok()) return std::nullopt;
  std::vector<Described> all;
  for (auto& [name, entry] : *header.mutable_fields()) {
    if (name == "__metadata__") continue;
    auto& fields = *entry.mutable_struct_value()->mutable_fields();
    const std::optional<ir::DType> dtype = ir::FindDType(absl::AsciiStrToLower(fields["dtype"].string_value()));
    const std::optional<ir::Ints> shape = Counts(fields["shape"]), span = Counts(fields["data_offsets"]);
    if (!dtype || !shape || !span || span->size() != 2 || !ir::CheckTensorShape(*shape).ok() ||
        span->back() - span->front() != ir::ElementCount(*shape) * ir::ByteWidth(*dtype))
      return std::nullopt;
    all.push_back({name, *dtype, *shape, span->front(), span->back()});
  }
  std::ranges::sort(all, {}, [](const Described& each) { return std::pair(each.begin, each.end); });
  int64_t offset = 0;
  for (const Described& each : all) {
    if (std::exchange(offset, each.end) != each.begin) return std::nullopt;
  }
  return offset == data_bytes ? std::optional(std::move(all)) : std::nullopt;
}

absl::StatusOr<Tensor> ReadTensor(File& file, const Described& described, std::string& chunk,
                                  runtime::Context& context) {
  const int64_t total = described.end - described.begin;
  Tensor tensor = {.dtype = described.dtype, .shape = described.shape};
  if (total > kChunkBytes) EDDY_RETURN_IF_ERROR(context.stream().Allocate(tensor));
  for (int64_t start = 0; start == 0 || start < total; start += kChunkBytes) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    EDDY_RETURN_IF_ERROR(file.Read(std::min(kChunkBytes, total - start), chunk));
    if (tensor.dtype == ir::DType::kBool) ir::NormalizeBools(chunk);
    if (total <= kChunkBytes) return runtime::TensorFromBytes(tensor.dtype, tensor.shape, chunk, context.stream());
    EDDY_RETURN_IF_ERROR(context.stream().Write(chunk, tensor, start));
  }
  return tensor;
}

}  // namespace

absl::StatusOr<Seal> WriteTensorFile(const std::filesystem::path& path, const Tensors& tensors,
                                     runtime::Context& context) {
  std::vector<const Tensors::value_type*> in_order;
  for (const auto& each : tensors) in_order.push_back(&each);
  // So each is aligned, for readers that map the file.
  std::ranges::stable_sort(in_order, std::greater(),
                           [](const auto* each) { return ir::ByteWidth(each->second.dtype); });
  EDDY_ASSIGN_OR_RETURN(std::string chunk, HeaderOf(in_order));
  File file(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file.is_open()) return file.Failure("create");
  EDDY_RETURN_IF_ERROR(file.Write(chunk));
  for (const auto* each : in_order) {
    Tensor tensor = each->second;
    EDDY_RETURN_IF_ERROR(runtime::MakeRowMajor(tensor, context.stream()));
    for (int64_t start = 0; start < tensor.bytes(); start += kChunkBytes) {
      EDDY_RETURN_IF_ERROR(context.Poll());
      chunk.resize(std::min(kChunkBytes, tensor.bytes() - start));
      EDDY_RETURN_IF_ERROR(runtime::ReadBytes(tensor, start, absl::MakeSpan(chunk), context.stream()));
      EDDY_RETURN_IF_ERROR(file.Write(chunk));
    }
  }
  if (fsync(file.descriptor()) != 0) return file.Failure("sync");
  return file.seal();
}

absl::StatusOr<Tensors> ReadTensorFile(const std::filesystem::path& path, Seal seal, runtime::Context& context) {
  File file(path, O_RDONLY);
  struct stat facts = {};
  if (!file.is_open() || fstat(file.descriptor(), &facts) != 0)
    return errno == ENOENT ? file.Damage("is missing") : file.Failure("open");
  if (facts.st_size != seal.bytes)
    return file.Damage(facts.st_size < seal.bytes ? "is truncated" : "is corrupt", ": it has ", facts.st_size,
                       " bytes, and should have ", seal.bytes);

  std::string chunk;
  int64_t length = 0;
  EDDY_RETURN_IF_ERROR(file.Read(sizeof(length), chunk));
  std::memcpy(&length, chunk.data(), sizeof(length));
  const int64_t rest = seal.bytes - std::ssize(chunk);
  if (length < 0 || length > std::min(rest, kLongestHeader))
    return file.Damage("is corrupt: its header cannot have ", length, " bytes");
  EDDY_RETURN_IF_ERROR(file.Read(length, chunk));
  const std::optional<std::vector<Described>> all = ParseHeader(chunk, rest - length);
  if (!all.has_value()) return file.Damage("is corrupt: its header is malformed");

  Tensors tensors;
  for (const Described& each : *all) {
    EDDY_ASSIGN_OR_RETURN(tensors[each.name], ReadTensor(file, each, chunk, context));
  }
  if (file.seal().crc32c != seal.crc32c) return file.Damage("is corrupt: its checksum is wrong");
  EDDY_RETURN_IF_ERROR(context.stream().Synchronize());
  return tensors;
}

}  // namespace eddy::server
