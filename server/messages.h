// What the server does with any message.
#ifndef EDDY_SERVER_MESSAGES_H_
#define EDDY_SERVER_MESSAGES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "google/protobuf/message.h"
#include "google/protobuf/timestamp.pb.h"
#include "google/rpc/status.pb.h"

namespace eddy::server {

// With its reason and its other facts in an ErrorInfo.
google::rpc::Status EncodeStatus(const absl::Status& status);
absl::Status DecodeStatus(const google::rpc::Status& message);

google::protobuf::Timestamp EncodeTime(absl::Time time);

// Stands for its type and content, within one process.
uint64_t Fingerprint(const google::protobuf::Message& message);

}  // namespace eddy::server

#endif  // EDDY_SERVER_MESSAGES_H_
