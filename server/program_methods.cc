// Loading, inspecting and splitting programs.
#include "absl/strings/numbers.h"
#include "core/text/text.h"
#include "core/wire/program.h"
#include "core/wire/types.h"
#include "server/methods.h"
#include "server/pages.h"
#include "server/program_message.h"

namespace eddy::server {
namespace {

absl::StatusOr<int64_t> ParsePageToken(std::string_view token) {
  int64_t position = 0;
  if (token.empty() || (absl::SimpleAtoi(token, &position) && position >= 0)) return position;
  return Error(Reason::kInvalidInput, Quoted(token), " is not a page token");
}

// Returns the token of the next page.
std::string DescribeSaved(const engine::SplitFunction& split, size_t first,
                          google::protobuf::RepeatedPtrField<v1::SavedValue>& out) {
  using Role = autodiff::SavedValue::Role;
  const ir::Program& backward = split.backward_program();
  size_t bytes = 0;
  for (size_t i = first; i < split.saved_values().size(); ++i) {
    if (bytes >= kPageBytes) return absl::StrCat(i);
    const autodiff::SavedValue& saved = split.saved_values()[i];
    v1::SavedValue& described = *out.Add();
    described.set_name(backward.input_names[i]);
    wire::EncodeType(backward.body().arguments[i]->type, &backward, *described.mutable_type());
    described.set_role(saved.role == Role::kInput    ? v1::SavedValue::ROLE_INPUT
                       : saved.role == Role::kOutput ? v1::SavedValue::ROLE_OUTPUT
                                                     : v1::SavedValue::ROLE_MIDDLE);
    described.set_index(saved.index);
    described.set_sizes_only(saved.sizes_only);
    described.set_file(saved.file);
    described.set_line(saved.line);
    bytes += described.ByteSizeLong();
  }
  return "";
}

absl::StatusOr<std::string> Serialize(Call& call, const v1::ExportProgramRequest& request, bool as_text) {
  const auto serialize = [&](const ir::Program& program) {
    return as_text ? text::Print(program, {.limit = kMaxRequestBytes})
                   : wire::SerializeProgram(program, kMaxRequestBytes);
  };
  if (request.has_forward_of() || request.has_backward_of()) {
    const bool forward = request.has_forward_of();
    EDDY_ASSIGN_OR_RETURN(const StoredSplit stored,
                          call.Find<StoredSplit>(forward ? request.forward_of() : request.backward_of()));
    return serialize(forward ? stored.split->forward_program() : stored.split->backward_program());
  }
  EDDY_ASSIGN_OR_RETURN(const StoredProgram stored, call.Find<StoredProgram>(request.program()));
  return serialize(stored.function->source());
}

}  // namespace

absl::Status LoadProgram(Call& call, const v1::LoadProgramRequest& request, v1::LoadedProgram& response) {
  constexpr size_t kLongestDisplayName = 256;
  call.Release(request.release());
  if (!request.has_program() && !request.has_text())
    return Error(Reason::kInvalidProgram, "the request has neither a program nor a text");
  if (request.display_name().size() > kLongestDisplayName) {
    return Error(Reason::kLimitExceeded, "a display name may have at most ", kLongestDisplayName, " bytes");
  }
  EDDY_RETURN_IF_ERROR(call.AcquireCoreToPrepare());
  const auto read = [&] {
    return request.has_text() ? text::Parse(request.text()) : wire::DecodeProgram(request.program());
  };
  EDDY_ASSIGN_OR_RETURN(auto function, engine::Function::Load(read, call.context()));
  EDDY_ASSIGN_OR_RETURN(engine::Values parameters, call.DecodeInputs(request.parameters(), *function));
  EDDY_RETURN_IF_ERROR(function->BindParameters(std::move(parameters), call.context()));
  return StoreProgram(call, {std::move(function), request.display_name()}, response);
}

absl::Status GetProgram(Call& call, const v1::GetProgramRequest& request, v1::LoadedProgram& response) {
  EDDY_ASSIGN_OR_RETURN(const StoredProgram stored, call.Find<StoredProgram>(request.program()));
  return Describe(call, request.program(), stored, response);
}

absl::Status ListPrograms(Call& call, const v1::ListProgramsRequest& request, v1::ListProgramsResponse& response) {
  EDDY_ASSIGN_OR_RETURN(const int page_size, PageSize(request.page_size()));
  EDDY_ASSIGN_OR_RETURN(int64_t last, ParsePageToken(request.page_token()));
  size_t bytes = 0;
  for (const HandleStore::Listed& listed : call.tenant().handles.ListPrograms(last, page_size + 1)) {
    v1::LoadedProgram described;
    EDDY_RETURN_IF_ERROR(Describe(call, listed.handle, listed.program, described));
    bytes += described.ByteSizeLong();
    if (response.programs_size() == page_size || (bytes > kPageBytes && !response.programs().empty())) {
      response.set_next_page_token(absl::StrCat(last));
      break;
    }
    *response.add_programs() = std::move(described);
    last = listed.serial;
  }
  return absl::OkStatus();
}

absl::Status DeleteProgram(Call& call, const v1::DeleteProgramRequest& request, v1::DeleteProgramResponse&) {
  EDDY_RETURN_IF_ERROR(call.Find<StoredProgram>(request.program()).status());
  call.UseUp(request.program());
  return absl::OkStatus();
}

absl::Status ExportProgram(Call& call, const v1::ExportProgramRequest& request,
                           const Send<v1::ExportProgramResponse>& send) {
  if (!v1::ExportProgramRequest::Format_IsValid(request.format()))
    return Error(Reason::kInvalidInput, "there is no format ", request.format());
  const bool as_text = request.format() != v1::ExportProgramRequest::FORMAT_PROTOBUF;
  EDDY_RETURN_IF_ERROR(call.AcquireCoreToPrepare());
  EDDY_ASSIGN_OR_RETURN(const auto made,
                        runtime::MakeSupervised(call.context(), [&] { return Serialize(call, request, as_text); }));
  const std::string& serialized = made.value;
  call.ReleaseCore();
  if (serialized.size() > kMaxRequestBytes) {
    return Error(Reason::kLimitExceeded, "in this form the program is longer than the limit of ", kMaxRequestBytes,
                 " bytes");
  }
  for (size_t start = 0; start < serialized.size(); start += kPageBytes) {
    v1::ExportProgramResponse chunk;
    (as_text ? *chunk.mutable_text() : *chunk.mutable_data()) = serialized.substr(start, kPageBytes);
    EDDY_RETURN_IF_ERROR(send(chunk));
  }
  return absl::OkStatus();
}

absl::Status SplitProgram(Call& call, const v1::SplitProgramRequest& request, v1::Split& response) {
  call.Release(request.release());
  EDDY_ASSIGN_OR_RETURN(const StoredProgram stored, call.Find<StoredProgram>(request.program()));
  EDDY_RETURN_IF_ERROR(call.AcquireCoreToPrepare());
  engine::SplitOptions options{.wrt = {request.wrt().begin(), request.wrt().end()},
                               .sparse = {request.sparse().begin(), request.sparse().end()}};
  if (request.has_memory_budget()) options.memory_budget = request.memory_budget();
  EDDY_ASSIGN_OR_RETURN(const std::shared_ptr<const engine::SplitFunction> split,
                        engine::SplitFunction::Make(stored.function, options, call.context()));
  EDDY_ASSIGN_OR_RETURN(*response.mutable_handle(), call.Store(StoredSplit{split}));
  *response.mutable_wrt() = request.wrt();
  *response.mutable_sparse() = request.sparse();
  if (request.has_memory_budget()) response.set_memory_budget(request.memory_budget());
  response.set_saved_values_page_token(DescribeSaved(*split, 0, *response.mutable_saved_values()));
  size_t next = split->saved_values().size();
  for (const ir::Value* output : stored.function->source().body().results) {
    response.add_cotangent_names(ir::IsFloat(output->type.dtype) ? split->backward_program().input_names[next++] : "");
  }
  return absl::OkStatus();
}

absl::Status ListSavedValues(Call& call, const v1::ListSavedValuesRequest& request,
                             v1::ListSavedValuesResponse& response) {
  EDDY_ASSIGN_OR_RETURN(const StoredSplit stored, call.Find<StoredSplit>(request.split()));
  EDDY_ASSIGN_OR_RETURN(const int64_t first, ParsePageToken(request.page_token()));
  response.set_next_page_token(DescribeSaved(*stored.split, first, *response.mutable_saved_values()));
  return absl::OkStatus();
}

}  // namespace eddy::server
