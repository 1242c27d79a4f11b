// One request, while it is being served.
#ifndef EDDY_SERVER_CALL_H_
#define EDDY_SERVER_CALL_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "eddy/v1/service.pb.h"
#include "server/registry.h"
#include "server/work.h"

namespace eddy::server {

inline constexpr int kMaxRequestBytes = 256 << 20;
// No response may pass gRPC's default limit.
inline constexpr int64_t kMaxResponseBytes = int64_t{4} << 20;

// How much of a message values may fill. The rest is for the handles of those that do not fit.
inline constexpr int64_t kInlineBytes = kMaxResponseBytes / 4 * 3;

// Used by one thread. The handles that it makes are released again unless it is committed.
class Call : public Work {
 public:
  // `guest_role` is what another tenant must have granted for this call to use its job. Without one, no grant will do.
  Call(Resources& resources, Registry& registry, const Identity& caller, v1::Role guest_role, Liveness liveness)
      : Work(resources, caller.tenant, std::move(liveness)),
        registry_(registry),
        role_(caller.role),
        guest_role_(guest_role) {}
  ~Call();

  Registry& registry() const { return registry_; }
  v1::Role role() const { return role_; }
  v1::Role guest_role() const { return guest_role_; }

  // Of one of the tenant's own jobs, data sets or saved programs.
  absl::StatusOr<Key> KeyOf(std::string_view name) const;
  template <typename T>
  absl::StatusOr<std::shared_ptr<T>> FindNamed(Catalog<T>& catalog, std::string_view name) {
    EDDY_ASSIGN_OR_RETURN(const Key key, KeyOf(name));
    return catalog.Find(key, *this);
  }

  template <typename T>
  absl::StatusOr<T> Find(std::string_view handle) {
    return tenant().handles.Find<T>(handle);
  }
  absl::StatusOr<std::string> Store(Stored stored);
  void Release(const google::protobuf::RepeatedPtrField<std::string>& handles);
  // Releases the handle when the call is committed.
  void UseUp(std::string handle) { used_up_.push_back(std::move(handle)); }
  bool changes_handles() const { return !made_.empty() || !used_up_.empty(); }
  void Commit();

  // Charges the tenant for the rest of the call.
  absl::Status Reserve(int64_t bytes, std::string_view purpose);

  // An input or a cotangent, inline or remote. A list that states no type takes `expected`.
  absl::StatusOr<runtime::Value> Decode(const v1::Value& value, const ir::Type& expected);
  // One that has to be a tensor.
  absl::StatusOr<runtime::Tensor> DecodeTensor(const v1::Value& value);
  // Errors call each a `what`.
  absl::StatusOr<training::NamedValues> DecodeTensors(const google::protobuf::Map<std::string, v1::Value>& values,
                                                      std::string_view what);
  // The values in the order of the function's inputs.
  absl::StatusOr<engine::Values> DecodeInputs(const google::protobuf::Map<std::string, v1::Value>& inputs,
                                              const engine::Function& function);

  // Inline, unless the options or the `room` that is left in the message forbid it.
  absl::Status Encode(runtime::Value value, const v1::CallOptions& options, int64_t& room, v1::Value& out);
  absl::Status EncodeRemote(runtime::Value value, v1::RemoteValue& out);

 private:
  Registry& registry_;
  const v1::Role role_, guest_role_;
  std::vector<std::string> made_, used_up_;
  std::vector<kernels::Reservation> reserved_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_CALL_H_
