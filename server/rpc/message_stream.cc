#include "server/rpc/message_stream.h"

#include <algorithm>

#include "core/runtime/heap_meter.h"
#include "google/protobuf/io/zero_copy_stream.h"
#include "server/call.h"

namespace eddy::server {
namespace {

constexpr size_t kStretchBytes = 64 << 10;

// Gives the parser a message a stretch at a time, and asks before each whether it may go on.
class PacedInput final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  PacedInput(absl::Span<const std::string_view> parts, absl::FunctionRef<absl::Status()> pace)
      : parts_(parts), pace_(pace) {}

  const absl::Status& status() const { return status_; }

  bool Next(const void** data, int* size) override {
    for (; !parts_.empty() && offset_ == parts_[0].size(); offset_ = 0) parts_.remove_prefix(1);
    if (status_.ok() && !parts_.empty()) status_ = pace_();
    if (!status_.ok() || parts_.empty()) return false;
    const std::string_view stretch = parts_[0].substr(offset_, kStretchBytes);
    *data = stretch.data();
    *size = static_cast<int>(stretch.size());
    offset_ += *size;
    count_ += *size;
    return true;
  }
  void BackUp(int count) override {
    offset_ -= count;
    count_ -= count;
  }
  bool Skip(int count) override {
    const void* ignored = nullptr;
    for (int size = 0; count > 0; count -= size) {
      if (!Next(&ignored, &size)) return false;
    }
    BackUp(-count);
    return true;
  }
  int64_t ByteCount() const override { return count_; }

 private:
  absl::Span<const std::string_view> parts_;
  const absl::FunctionRef<absl::Status()> pace_;
  size_t offset_ = 0;
  int64_t count_ = 0;
  absl::Status status_;
};

}  // namespace

absl::Status MessageCharge::Cover(Tenant& tenant, int64_t bytes) {
  if (bytes <= covered_) return absl::OkStatus();
  // So a charge that grows takes few steps.
  const int64_t more = std::max(bytes - covered_, covered_ / 16);
  if (absl::StatusOr<kernels::Reservation> room = kernels::Reservation::Make(tenant.transit, more); room.ok()) {
    in_transit_.push_back(*std::move(room));
  } else {
    EDDY_RETURN_IF_ERROR(
        WithContext(tenant.memory.Charge(more), absl::StrCat("a message needs ", bytes, " bytes or more")));
    beyond_.emplace_back(tenant.memory, more);
  }
  covered_ += more;
  return absl::OkStatus();
}

absl::StatusOr<bool> MessageStream::Read(google::protobuf::Message& request, MessageCharge& charge) {
  charge = {};
  const std::optional<std::vector<std::string_view>> parts = wire_.Receive();
  EDDY_RETURN_IF_ERROR(liveness_());
  if (!parts.has_value()) return false;
  int64_t size = 0;
  for (const std::string_view part : *parts) size += std::ssize(part);

  // Two bytes may stand for an object of hundreds, so what parsing takes is measured as it goes. That of a large
  // message is work like any other.
  std::optional<Scheduler::Run> run;
  if (size > static_cast<int64_t>(kStretchBytes))
    EDDY_RETURN_IF_ERROR(run.emplace(resources_.scheduler, tenant_.share, liveness_).Acquire());
  MessageCharge parsing;
  const runtime::HeapMeter meter;
  const auto pace = [&] {
    EDDY_RETURN_IF_ERROR(parsing.Cover(tenant_, size + meter.net()));
    return run.has_value() ? run->Poll() : absl::OkStatus();
  };
  PacedInput input(*parts, pace);
  const bool is_parsed = request.ParseFromZeroCopyStream(&input);
  const int64_t kept = meter.net();
  wire_.Forget();
  EDDY_RETURN_IF_ERROR(input.status());
  if (!is_parsed) return Error(Reason::kInvalidInput, "the request is not a valid ", request.GetTypeName());
  parsing = {};
  EDDY_RETURN_IF_ERROR(charge.Cover(tenant_, kept));
  return true;
}

absl::Status MessageStream::Prepare(const google::protobuf::Message& response) {
  const auto size = static_cast<int64_t>(response.ByteSizeLong());
  // The message, and its bytes.
  if (size <= kMaxResponseBytes) return outgoing_.Cover(tenant_, 2 * size);
  return Error(Reason::kLimitExceeded, "the response would pass the limit of ", kMaxResponseBytes,
               " bytes; use fewer inputs and outputs, or shorter names");
}

absl::Status MessageStream::Write(const google::protobuf::Message& response, bool is_last) {
  if (!is_last) EDDY_RETURN_IF_ERROR(liveness_());
  EDDY_RETURN_IF_ERROR(Prepare(response));
  if (!wire_.Send(response, is_last)) return absl::CancelledError("the caller has closed the stream");
  if (!is_last) outgoing_ = {};
  return absl::OkStatus();
}

}  // namespace eddy::server
