// Moves tensors between the members of a group, wherever the device keeps them.
#ifndef EDDY_SERVER_GROUP_CARRIER_H_
#define EDDY_SERVER_GROUP_CARRIER_H_

#include <memory>

#include "core/runtime/value.h"
#include "kernels/collective.h"
#include "server/group/group.h"

namespace eddy::server {

// Its methods are collective calls on the channel that they are given. Thread-safe.
class Carrier {
 public:
  // All members make theirs together. If each has a collective and those can be joined, they do the sums.
  static absl::StatusOr<std::unique_ptr<Carrier>> Make(Group& group,
                                                       absl::StatusOr<std::unique_ptr<kernels::Collective>> collective);
  // For a device whose memory is the host's.
  explicit Carrier(Group& group) : group_(group) {}

  Group& group() const { return group_; }

  // Gives the leader's elements to the tensor of each other member, which has its dtype and shape. Once a member's
  // `local` is an error it only keeps in step with the others.
  absl::Status Broadcast(Channel& channel, runtime::Tensor& tensor, absl::Status& local,
                         runtime::Context& context) const;

  // Replaces each vector by its sum over the members, unless one is not `ready`. They are as Collective::Sum wants.
  absl::Status Sum(Channel& channel, const absl::Status& ready, absl::Span<const runtime::Tensor> vectors,
                   runtime::Context& context);

 private:
  absl::Status SumOnDevice(absl::Span<const runtime::Tensor> vectors) ABSL_EXCLUSIVE_LOCKS_REQUIRED(turn_);

  Group& group_;
  absl::Mutex turn_;
  std::unique_ptr<kernels::Collective> collective_ ABSL_PT_GUARDED_BY(turn_);
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_GROUP_CARRIER_H_
