// What a caller holds on the server: values in and out, leases, and the totals.
#include "core/wire/pieces.h"
#include "google/protobuf/util/time_util.h"
#include "server/methods.h"
#include "server/version.h"

namespace eddy::server {
namespace {

void EncodeLease(const Call& call, google::protobuf::Duration& out) {
  out =
      google::protobuf::util::TimeUtil::NanosecondsToDuration(absl::ToInt64Nanoseconds(call.resources().limits.lease));
}

}  // namespace

absl::Status GetServerInfo(Call& call, const v1::GetServerInfoRequest&, v1::ServerInfo& response) {
  Resources& resources = call.resources();
  response.set_version(kVersion);
  response.set_ir_version(ir::kIrVersion);
  response.set_device(resources.device.name());
  response.set_threads(resources.limits.threads);
  EncodeLease(call, *response.mutable_lease());
  response.set_memory_used(call.tenant().memory.used());
  response.set_memory_limit(call.tenant().memory.limit());
  response.set_handle_count(call.tenant().handle_count.used());
  response.set_durable(call.registry().folder != nullptr);
  response.set_tenant(call.tenant().name);
  response.set_role(call.role());
  *response.mutable_quotas() = call.tenant().quotas();
  if (const Group* group = call.registry().group()) {
    response.mutable_group()->set_rank(group->rank());
    const std::vector<int> ports = group->ports();
    for (int rank = 0; rank < group->size(); ++rank) {
      v1::Group::Member& member = *response.mutable_group()->add_members();
      member.set_host(group->HostOf(rank));
      member.set_port(ports.empty() ? 0 : ports[rank]);
    }
  }
  return absl::OkStatus();
}

absl::Status Upload(Call& call, const v1::UploadRequest& first, const Next<v1::UploadRequest>& next,
                    v1::RemoteValue& response) {
  call.Release(first.release());
  wire::PieceReader reader(call.context());
  for (const v1::UploadRequest* request = &first; request != nullptr;) {
    for (const v1::Piece& piece : request->pieces()) EDDY_RETURN_IF_ERROR(reader.Add(piece));
    EDDY_ASSIGN_OR_RETURN(request, next());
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
    if (!call.tenant().handles.Renew(handle)) response.add_unknown_handles(handle);
  }
  EncodeLease(call, *response.mutable_lease());
  return absl::OkStatus();
}

absl::Status Release(Call& call, const v1::ReleaseRequest& request, v1::ReleaseResponse&) {
  call.Release(request.handles());
  return absl::OkStatus();
}

}  // namespace eddy::server
