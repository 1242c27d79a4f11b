// What each method of the service does, apart from gRPC. service.proto documents them.
#ifndef EDDY_SERVER_METHODS_H_
#define EDDY_SERVER_METHODS_H_

#include <functional>

#include "absl/status/status.h"
#include "eddy/v1/service.pb.h"
#include "server/call.h"

namespace eddy::server {

// Writes one message of a stream, and may block.
template <typename Message>
using Send = std::function<absl::Status(const Message&)>;
// Reads one, which lasts until the next is read. It is null at the end.
template <typename Message>
using Next = std::function<absl::StatusOr<const Message*>()>;

absl::Status LoadProgram(Call& call, const v1::LoadProgramRequest& request, v1::LoadedProgram& response);
absl::Status GetProgram(Call& call, const v1::GetProgramRequest& request, v1::LoadedProgram& response);
absl::Status ListPrograms(Call& call, const v1::ListProgramsRequest& request, v1::ListProgramsResponse& response);
absl::Status DeleteProgram(Call& call, const v1::DeleteProgramRequest& request, v1::DeleteProgramResponse& response);
absl::Status ExportProgram(Call& call, const v1::ExportProgramRequest& request,
                           const Send<v1::ExportProgramResponse>& send);
absl::Status SaveProgram(Call& call, const v1::SaveProgramRequest& request, v1::SavedProgram& response);
absl::Status OpenSavedProgram(Call& call, const v1::OpenSavedProgramRequest& request, v1::LoadedProgram& response);
absl::Status ListSavedPrograms(Call& call, const v1::ListSavedProgramsRequest& request,
                               v1::ListSavedProgramsResponse& response);
absl::Status DeleteSavedProgram(Call& call, const v1::DeleteSavedProgramRequest& request,
                                v1::DeleteSavedProgramResponse& response);
absl::Status SplitProgram(Call& call, const v1::SplitProgramRequest& request, v1::Split& response);
absl::Status ListSavedValues(Call& call, const v1::ListSavedValuesRequest& request,
                             v1::ListSavedValuesResponse& response);

// Without `send`, emits are discarded.
absl::Status Execute(Call& call, const v1::RunRequest& request, const Send<v1::Event>& send, v1::Results& results);
absl::Status Execute(Call& call, const v1::ForwardRequest& request, const Send<v1::Event>& send, v1::Results& results);
absl::Status Execute(Call& call, const v1::BackwardRequest& request, const Send<v1::Event>& send, v1::Results& results);
absl::Status Execute(Call& call, const v1::ValueAndGradRequest& request, const Send<v1::Event>& send,
                     v1::Results& results);

absl::Status GetServerInfo(Call& call, const v1::GetServerInfoRequest& request, v1::ServerInfo& response);
absl::Status Upload(Call& call, const v1::UploadRequest& first, const Next<v1::UploadRequest>& next,
                    v1::RemoteValue& response);
absl::Status Download(Call& call, const v1::DownloadRequest& request, const Send<v1::DownloadResponse>& send);
absl::Status RenewLeases(Call& call, const v1::RenewLeasesRequest& request, v1::RenewLeasesResponse& response);
absl::Status Release(Call& call, const v1::ReleaseRequest& request, v1::ReleaseResponse& response);

}  // namespace eddy::server

#endif  // EDDY_SERVER_METHODS_H_
