// Programs that are kept under names.
#include "server/methods.h"
#include "server/pages.h"
#include "server/program_message.h"

namespace eddy::server {

absl::Status SaveProgram(Call& call, const v1::SaveProgramRequest& request, v1::SavedProgram& response) {
  using IfTaken = Catalog<NamedProgram>::IfTaken;
  if (request.overwrite()) EDDY_RETURN_IF_ERROR(RequireRole(call.role(), v1::ROLE_ADMIN, "to overwrite a program"));
  EDDY_ASSIGN_OR_RETURN(const Key key, call.KeyOf(request.name()));
  EDDY_ASSIGN_OR_RETURN(const StoredProgram stored, call.Find<StoredProgram>(request.program()));
  const auto make = [&](int64_t replaced) {
    return NamedProgram::Create(key, stored, call.registry().folder.get(), replaced, call);
  };
  EDDY_ASSIGN_OR_RETURN(
      const auto saved,
      call.registry().programs.Create(key, request.overwrite() ? IfTaken::kReplace : IfTaken::kFail, call, make));
  response = saved->Summarize();
  return absl::OkStatus();
}

absl::Status OpenSavedProgram(Call& call, const v1::OpenSavedProgramRequest& request, v1::LoadedProgram& response) {
  EDDY_ASSIGN_OR_RETURN(const auto saved, call.FindNamed(call.registry().programs, request.name()));
  return StoreProgram(call, saved->program(), response);
}

absl::Status ListSavedPrograms(Call& call, const v1::ListSavedProgramsRequest& request,
                               v1::ListSavedProgramsResponse& response) {
  EDDY_ASSIGN_OR_RETURN(*response.mutable_next_page_token(),
                        ListNamed(call, call.registry().programs, request, *response.mutable_programs()));
  return absl::OkStatus();
}

absl::Status DeleteSavedProgram(Call& call, const v1::DeleteSavedProgramRequest& request,
                                v1::DeleteSavedProgramResponse&) {
  EDDY_ASSIGN_OR_RETURN(const Key key, call.KeyOf(request.name()));
  return call.registry().programs.Delete(key, call);
}

}  // namespace eddy::server
