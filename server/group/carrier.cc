#include "server/group/carrier.h"

#include <algorithm>

#include "absl/log/log.h"
#include "core/runtime/views.h"

namespace eddy::server {
namespace {

using runtime::Tensor;

// Calls `move` with the start of each piece of a tensor, and room on the host for it.
absl::Status InPieces(const Tensor& tensor, absl::FunctionRef<absl::Status(int64_t, absl::Span<char>)> move) {
  constexpr int64_t kPieceBytes = int64_t{16} << 20;
  std::vector<char> room(std::min(kPieceBytes, tensor.bytes()));
  for (int64_t start = 0; start < tensor.bytes(); start += kPieceBytes)
    EDDY_RETURN_IF_ERROR(move(start, absl::MakeSpan(room).subspan(0, tensor.bytes() - start)));
  return absl::OkStatus();
}

absl::Status SumThroughHost(Channel& channel, absl::Span<const Tensor> vectors, kernels::Stream& stream) {
  absl::Status local;
  for (const Tensor& each : vectors) {
    EDDY_RETURN_IF_ERROR(InPieces(each, [&](int64_t start, absl::Span<char> piece) {
      if (local.ok()) local = stream.Read(each, start, piece);
      EDDY_RETURN_IF_ERROR(channel.Sum(piece, each.dtype));
      if (local.ok()) local = stream.Write(piece, each, start);
      return absl::OkStatus();
    }));
  }
  return channel.Agree(local);
}

absl::Status JoinCollective(Group& group, const absl::StatusOr<std::unique_ptr<kernels::Collective>>& collective) {
  Channel& assembly = group.assembly();
  EDDY_RETURN_IF_ERROR(assembly.Agree(collective.status()));
  const absl::StatusOr<std::string> own = group.leads() ? (*collective)->NewInvitation() : "";
  EDDY_RETURN_IF_ERROR(assembly.Agree(own.status()));
  EDDY_ASSIGN_OR_RETURN(const std::vector<std::string> invitations, assembly.Gather(*own));
  const absl::Time deadline = absl::Now() + group.timeout();
  return assembly.Agree((*collective)->Join(invitations[0], group.rank(), group.size(), [&] {
    return absl::Now() < deadline ? group.fault() : absl::DeadlineExceededError("the GPUs did not connect in time");
  }));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Carrier>> Carrier::Make(
    Group& group, absl::StatusOr<std::unique_ptr<kernels::Collective>> collective) {
  auto carrier = std::make_unique<Carrier>(group);
  const absl::Status joined = JoinCollective(group, collective);
  EDDY_RETURN_IF_ERROR(group.fault());
  if (joined.ok()) carrier->collective_ = *std::move(collective);
  LOG_IF(INFO, group.leads() && joined.ok()) << "gradients go between the GPUs by NCCL";
  LOG_IF(WARNING, group.leads() && !joined.ok()) << "gradients go through the hosts' memory: " << joined.message();
  return carrier;
}

absl::Status Carrier::Broadcast(Channel& channel, Tensor& tensor, absl::Status& local,
                                runtime::Context& context) const {
  kernels::Stream& stream = context.stream();
  if (tensor.size() == 0) return absl::OkStatus();
  if (local.ok()) local = group_.leads() ? runtime::MakeRowMajor(tensor, stream) : stream.Allocate(tensor);
  EDDY_RETURN_IF_ERROR(InPieces(tensor, [&](int64_t start, absl::Span<char> piece) {
    if (local.ok() && group_.leads()) local = runtime::ReadBytes(tensor, start, piece, stream);
    EDDY_RETURN_IF_ERROR(channel.Broadcast(piece));
    if (local.ok() && !group_.leads()) local = stream.Write(piece, tensor, start);
    return absl::OkStatus();
  }));
  if (local.ok()) local = runtime::Settle(tensor, stream);
  return absl::OkStatus();
}

absl::Status Carrier::Sum(Channel& channel, const absl::Status& ready, absl::Span<const Tensor> vectors,
                          runtime::Context& context) {
  EDDY_RETURN_IF_ERROR(channel.Agree(ready));
  // All jobs share the collective, so all members must use it in one order: that in which the leader takes its turns.
  if (collective_ != nullptr && group_.leads()) {
    absl::MutexLock lock(turn_);
    EDDY_RETURN_IF_ERROR(channel.Agree(absl::OkStatus()));
    return SumOnDevice(vectors);
  }
  if (collective_ != nullptr) {
    EDDY_RETURN_IF_ERROR(channel.Agree(absl::OkStatus()));
    absl::MutexLock lock(turn_);
    return SumOnDevice(vectors);
  }
  if (context.is_discrete()) return SumThroughHost(channel, vectors, context.stream());
  for (const Tensor& each : vectors) {
    char* elements = static_cast<char*>(each.buffer.address()) + each.offset * ir::ByteWidth(each.dtype);
    EDDY_RETURN_IF_ERROR(channel.Sum(absl::MakeSpan(elements, each.bytes()), each.dtype));
  }
  return absl::OkStatus();
}

absl::Status Carrier::SumOnDevice(absl::Span<const Tensor> vectors) {
  EDDY_RETURN_IF_ERROR(group_.fault());
  const absl::Status status = collective_->Sum(vectors, [&] { return group_.fault(); });
  return status.ok() ? status : group_.Abandon(status);
}

}  // namespace eddy::server
