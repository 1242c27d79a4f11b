// One call's messages, whose memory is charged to its tenant.
#ifndef EDDY_SERVER_RPC_MESSAGE_STREAM_H_
#define EDDY_SERVER_RPC_MESSAGE_STREAM_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/runtime/supervision.h"
#include "google/protobuf/message.h"
#include "server/resources.h"

namespace eddy::server {

// Whole messages to and from the caller. Each call may block.
class Wire {
 public:
  virtual ~Wire() = default;
  // The parts of the next message, which last until `Forget`. Null at the end, or if the caller has gone.
  virtual std::optional<std::vector<std::string_view>> Receive() = 0;
  virtual void Forget() = 0;
  // For a message whose size has just been taken. False if the caller has gone. A last one leaves with the status.
  virtual bool Send(const google::protobuf::Message& message, bool is_last) = 0;
};

// Pays for one message. A small one is free, like its thread's stack.
class MessageCharge {
 public:
  // Raises it to so many bytes: from the tenant's transit account while that has room, and then from its memory.
  absl::Status Cover(Tenant& tenant, int64_t bytes);

 private:
  int64_t covered_ = int64_t{16} << 10;
  std::vector<kernels::Reservation> in_transit_;
  std::vector<runtime::HeapCharge> beyond_;
};

// Used by one thread. It should live until the call's status has been sent.
class MessageStream {
 public:
  MessageStream(Wire& wire, Resources& resources, Tenant& tenant, const Liveness& liveness)
      : wire_(wire), resources_(resources), tenant_(tenant), liveness_(liveness) {}

  // Fills an empty message, and replaces its charge. False at the end.
  absl::StatusOr<bool> Read(google::protobuf::Message& request, MessageCharge& charge);

  // Once this has passed, only the caller's leaving can keep the message from being written.
  absl::Status Prepare(const google::protobuf::Message& response);
  absl::Status Write(const google::protobuf::Message& response, bool is_last = false);

 private:
  Wire& wire_;
  Resources& resources_;
  Tenant& tenant_;
  const Liveness& liveness_;
  MessageCharge outgoing_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_RPC_MESSAGE_STREAM_H_
