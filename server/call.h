// One request, while it is being served.
#ifndef EDDY_SERVER_CALL_H_
#define EDDY_SERVER_CALL_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "eddy/v1/service.pb.h"
#include "server/resources.h"

namespace eddy::server {

inline constexpr int kMaxRequestBytes = 256 << 20;
// No response may pass gRPC's default limit.
inline constexpr int64_t kMaxResponseBytes = int64_t{4} << 20;

// Used by one thread. The handles that it makes are released again unless it is committed.
class Call {
 public:
  Call(Resources& resources, std::string owner, Liveness liveness)
      : resources_(resources), owner_(std::move(owner)), liveness_(std::move(liveness)) {}
  ~Call();

  Resources& resources() const { return resources_; }
  const std::string& owner() const { return owner_; }
  const Liveness& liveness() const { return liveness_; }

  // For moving values about. Computing also needs a core.
  runtime::Context& context();
  absl::Status AcquireCore() { return run().Acquire(); }
  void ReleaseCore() { run().Release(); }

  template <typename T>
  absl::StatusOr<T> Find(std::string_view handle) {
    return resources_.handles.Find<T>(owner_, handle);
  }
  absl::StatusOr<std::string> Store(Stored stored);
  void Release(const google::protobuf::RepeatedPtrField<std::string>& handles);
  // Releases the handle when the call is committed.
  void UseUp(std::string handle) { used_up_.push_back(std::move(handle)); }
  bool changes_handles() const { return !made_.empty() || !used_up_.empty(); }
  void Commit();

  // An input or a cotangent, inline or remote. A list that states no type takes `expected`.
  absl::StatusOr<runtime::Value> Decode(const v1::Value& value, const ir::Type& expected);
  // The values in the order of the function's inputs.
  absl::StatusOr<engine::Values> DecodeInputs(const google::protobuf::Map<std::string, v1::Value>& inputs,
                                              const engine::Function& function);

  // Inline, unless the options or the `room` that is left in the message forbid it.
  absl::Status Encode(runtime::Value value, const v1::CallOptions& options, int64_t& room, v1::Value& out);
  absl::Status EncodeRemote(runtime::Value value, v1::RemoteValue& out);

 private:
  Scheduler::Run& run();

  Resources& resources_;
  const std::string owner_;
  const Liveness liveness_;
  std::optional<Scheduler::Run> run_;
  std::optional<runtime::Context> context_;
  std::vector<std::string> made_, used_up_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_CALL_H_
