#include "server/messages.h"

#include <string>

#include "absl/hash/hash.h"
#include "absl/strings/cord.h"
#include "absl/strings/strip.h"
#include "core/ir/error.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/util/time_util.h"

namespace eddy::server {

google::rpc::Status EncodeStatus(const absl::Status& status) {
  google::rpc::ErrorInfo info;
  info.set_domain("eddy");
  info.set_reason(absl::StatusCodeToString(status.code()));
  status.ForEachPayload([&](std::string_view key, const absl::Cord& value) {
    if (absl::ConsumePrefix(&key, kFactPrefix))
      (key == "reason" ? *info.mutable_reason() : (*info.mutable_metadata())[key]) = std::string(value);
  });
  google::rpc::Status rich;
  rich.set_code(status.raw_code());
  // The message travels twice, and escaped, in trailers that clients may refuse above 8 KB.
  rich.set_message(Printable(status.message(), 1200));
  rich.add_details()->PackFrom(info);
  return rich;
}

absl::Status DecodeStatus(const google::rpc::Status& message) {
  absl::Status status(static_cast<absl::StatusCode>(message.code()), message.message());
  google::rpc::ErrorInfo info;
  if (message.details().empty() || !message.details(0).UnpackTo(&info)) return status;
  status.SetPayload(absl::StrCat(kFactPrefix, "reason"), absl::Cord(info.reason()));
  for (const auto& [key, value] : info.metadata()) status.SetPayload(absl::StrCat(kFactPrefix, key), absl::Cord(value));
  return status;
}

google::protobuf::Timestamp EncodeTime(absl::Time time) {
  return google::protobuf::util::TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(time));
}

uint64_t Fingerprint(const google::protobuf::Message& message) {
  std::string bytes;
  bytes.reserve(message.ByteSizeLong() + 64);
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&coded);
  }
  return absl::HashOf(message.GetTypeName(), bytes);
}

}  // namespace eddy::server
