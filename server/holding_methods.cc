// What a caller holds on the server: values in and out, leases, and the totals.
#include "core/wire/pieces.h"
#include "server/methods.h"
#include "server/version.h"

namespace eddy::server {
namespace {

void EncodeLease(const Call& call, google::protobuf::Duration& out) {
  const std::chrono::nanoseconds lease = call.resources().limits.lease;
  out.set_seconds(lease / std::chrono::seconds(1));
  out.set_nanos(static_cast<int32_t>((lease % std::chrono::seconds(1)).count()));
}

}  // namespace

absl::Status GetServerInfo(Call& call, const v1::GetServerInfoRequest&, v1::ServerInfo& response) {
  Resources& resources = call.resources();
  response.set_version(kVersion);
  response.set_ir_version(ir::kIrVersion);
  response.set_device(resources.device.name());
  response.set_threads(resources.limits.threads);
  EncodeLease(call, *response.mutable_lease());
  response.set_memory_used(resources.account.used());
  response.set_memory_limit(resources.account.limit());
  response.set_handle_count(resources.handles.Count(call.owner()));
  response.set_durable(call.registry().folder != nullptr);
  return absl::OkStatus();
}

absl::Status Upload(Call& call, const v1::UploadRequest& first, const std::function<bool(v1::UploadRequest&)>& next,
                    v1::RemoteValue& response) {
  call.Release(first.release());
  wire::PieceReader reader(call.context());
  for (const v1::Piece& piece : first.pieces()) EDDY_RETURN_IF_ERROR(reader.Add(piece));
  for (v1::UploadRequest request; next(request);) {
    for (const v1::Piece& piece : request.pieces()) EDDY_RETURN_IF_ERROR(reader.Add(piece));
  }
  EDDY_ASSIGN_OR_RETURN(runtime::Value value, std::move(reader).Finish());
  return call.EncodeRemote(std::move(value), response);
}

absl::Status Download(Call& call, const v1::DownloadRequest& request, const Send<v1::DownloadResponse>& send) {
  EDDY_ASSIGN_OR_RETURN(const StoredValue stored, call.Find<StoredValue>(request.handle()));
  v1::DownloadResponse response;
  return wire::SendPieces(stored.value, call.context(), [&](wire::Pieces& pieces) {
    response.mutable_pieces()->Swap(&pieces);
    return send(response);
  });
}

absl::Status RenewLeases(Call& call, const v1::RenewLeasesRequest& request, v1::RenewLeasesResponse& response) {
  for (const std::string& handle : request.handles()) {
    if (!call.resources().handles.Renew(call.owner(), handle)) response.add_unknown_handles(handle);
  }
  EncodeLease(call, *response.mutable_lease());
  return absl::OkStatus();
}

absl::Status Release(Call& call, const v1::ReleaseRequest& request, v1::ReleaseResponse&) {
  call.Release(request.handles());
  return absl::OkStatus();
}

}  // namespace eddy::server
