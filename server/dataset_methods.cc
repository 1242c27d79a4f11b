// Data sets.
#include "core/wire/types.h"
#include "server/pages.h"
#include "server/training_methods.h"

namespace eddy::server {
namespace {

absl::StatusOr<training::Column> DecodeColumn(Call& call, const std::string& name, const v1::Column& message) {
  constexpr size_t kLongestName = 1024;
  if (name.empty() || name.size() > kLongestName)
    return Error(Reason::kInvalidInput, "its name must have from 1 to ", kLongestName, " bytes");
  EDDY_RETURN_IF_ERROR(wire::RequireKnownFields(message));
  training::Column column;
  EDDY_ASSIGN_OR_RETURN(column.values, call.DecodeTensor(message.values()));
  if (message.has_offsets()) {
    EDDY_ASSIGN_OR_RETURN(column.offsets, call.DecodeTensor(message.offsets()));
  }
  return column;
}

}  // namespace

absl::Status CreateDataset(Call& call, const v1::CreateDatasetRequest& request, v1::Dataset& response) {
  using IfTaken = Catalog<NamedDataset>::IfTaken;
  constexpr size_t kMostColumns = 1024;
  call.Release(request.release());
  EDDY_ASSIGN_OR_RETURN(const Key key, call.KeyOf(request.name()));
  if (request.columns().size() > kMostColumns)
    return Error(Reason::kLimitExceeded, "a data set may have at most ", kMostColumns, " columns");
  std::map<std::string, training::Column> columns;
  for (const auto& [name, message] : request.columns()) {
    absl::StatusOr<training::Column> column = DecodeColumn(call, name, message);
    if (!column.ok()) return WithContext(column.status(), absl::StrCat("the column ", Quoted(name)));
    columns[name] = *std::move(column);
  }
  EDDY_RETURN_IF_ERROR(call.AcquireCore());
  EDDY_ASSIGN_OR_RETURN(const training::Dataset data, training::Dataset::Make(std::move(columns), call.context()));
  EDDY_ASSIGN_OR_RETURN(response, NamedDataset::Describe(key.name, data, call.context()));
  call.ReleaseCore();
  const auto make = [&](int64_t) {
    return NamedDataset::Create(key, data, response, call.registry().folder.get(), call);
  };
  EDDY_ASSIGN_OR_RETURN(const auto kept, call.registry().datasets.Create(
                                             key, request.exist_ok() ? IfTaken::kKeep : IfTaken::kFail, call, make));
  if (kept->Summarize().checksum() == response.checksum()) return absl::OkStatus();
  return Error(Reason::kNameTaken, "the data set ", Quoted(key.name), " exists already, with other content");
}

absl::Status GetDataset(Call& call, const v1::GetDatasetRequest& request, v1::Dataset& response) {
  EDDY_ASSIGN_OR_RETURN(const Key key, call.KeyOf(request.name()));
  EDDY_ASSIGN_OR_RETURN(const auto listed, call.registry().datasets.ListOne(key));
  response = listed.summary;
  return absl::OkStatus();
}

absl::Status ListDatasets(Call& call, const v1::ListDatasetsRequest& request, v1::ListDatasetsResponse& response) {
  EDDY_ASSIGN_OR_RETURN(*response.mutable_next_page_token(),
                        ListNamed(call, call.registry().datasets, request, *response.mutable_datasets()));
  return absl::OkStatus();
}

absl::Status DeleteDataset(Call& call, const v1::DeleteDatasetRequest& request, v1::DeleteDatasetResponse&) {
  EDDY_ASSIGN_OR_RETURN(const Key key, call.KeyOf(request.name()));
  return call.registry().datasets.Delete(key, call);
}

}  // namespace eddy::server
