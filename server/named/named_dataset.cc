#include "server/named/named_dataset.h"

#include "absl/strings/strip.h"
#include "core/wire/types.h"
#include "server/named/checksum.h"
#include "server/named/disk_quota.h"

namespace eddy::server {
namespace {

constexpr std::string_view kExamples = "examples", kValues = "values/", kOffsets = "offsets/";

}  // namespace

Tensors TensorsOf(const training::Dataset& data) {
  Tensors tensors;
  for (const auto& [name, column] : data.columns) {
    tensors[absl::StrCat(kValues, name)] = column.values;
    if (column.offsets.has_value()) tensors[absl::StrCat(kOffsets, name)] = *column.offsets;
  }
  return tensors;
}

absl::StatusOr<training::Dataset> DatasetOf(const Tensors& tensors, runtime::Context& context) {
  std::map<std::string, training::Column> columns;
  for (const auto& [key, tensor] : tensors) {
    std::string_view name = key;
    if (absl::ConsumePrefix(&name, kValues)) {
      columns[std::string(name)].values = tensor;
    } else {
      columns[std::string(absl::StripPrefix(name, kOffsets))].offsets = tensor;
    }
  }
  return training::Dataset::Make(std::move(columns), context);
}

absl::StatusOr<std::shared_ptr<const Examples>> ExampleReader::Read(int64_t item, std::string_view role, Work& work) {
  EDDY_ASSIGN_OR_RETURN(const StateFolder::Pin file, folder_->FileOf(item, role));
  if (file == nullptr) return nullptr;
  {
    absl::MutexLock lock(mutex_);
    absl::erase_if(by_file_, [](const auto& each) { return each.second.expired(); });
    if (auto known = by_file_[file->name].lock()) return known;
  }
  EDDY_ASSIGN_OR_RETURN(const Tensors tensors, folder_->Read(file, work.context()));
  EDDY_ASSIGN_OR_RETURN(training::Dataset data, DatasetOf(tensors, work.context()));
  const auto examples = std::make_shared<const Examples>(std::move(data), file);
  absl::MutexLock lock(mutex_);
  by_file_[file->name] = examples;
  return examples;
}

absl::StatusOr<v1::Dataset> NamedDataset::Describe(const std::string& name, const training::Dataset& data,
                                                   runtime::Context& context) {
  Summary summary;
  summary.set_name(name);
  summary.set_example_count(data.size);
  for (const auto& [column_name, column] : data.columns) {
    v1::NamedType& described = *summary.add_columns();
    described.set_name(column_name);
    wire::EncodeType(column.ExampleType(), nullptr, *described.mutable_type());
  }
  Checksum checksum;
  for (const auto& [tensor_name, tensor] : TensorsOf(data)) {
    summary.set_nbytes(summary.nbytes() + tensor.bytes());
    checksum.AddText(tensor_name);
    EDDY_RETURN_IF_ERROR(checksum.AddValue(tensor, context));
  }
  summary.set_checksum(checksum.value());
  return summary;
}

absl::StatusOr<NamedDataset::Pointer> NamedDataset::Create(const Key& key, training::Dataset data, Summary summary,
                                                           StateFolder* folder, Work& work) {
  auto named = std::make_shared<NamedDataset>();
  EDDY_RETURN_IF_ERROR(named->Keep(std::move(summary), work));
  NewFile file;
  if (folder != nullptr) {
    const std::string record = named->summary_.SerializeAsString();
    EDDY_ASSIGN_OR_RETURN(file, WriteWithinQuota(*folder, TensorsOf(data), record.size(), work));
    EDDY_RETURN_IF_ERROR(folder->Change([&](StateFolder::Transaction& change) {
      named->id_ = change.AddItem(kKind, key, record);
      change.Attach(named->id_, kExamples, *file.pin);
    }));
  }
  named->examples_ = std::make_shared<const Examples>(std::move(data), std::move(file.pin));
  return named;
}

absl::StatusOr<NamedDataset::Pointer> NamedDataset::Load(ExampleReader& reader, int64_t id, const Summary& summary,
                                                         Work& work) {
  auto named = std::make_shared<NamedDataset>();
  EDDY_ASSIGN_OR_RETURN(named->examples_, reader.Read(id, kExamples, work));
  if (named->examples_ == nullptr)
    return Error(Reason::kDamagedState, "the state folder's database has lost the name of its file");
  named->id_ = id;
  EDDY_RETURN_IF_ERROR(named->Keep(summary, work));
  return named;
}

absl::Status NamedDataset::Keep(Summary summary, Work& work) {
  summary_ = std::move(summary);
  // The examples have the columns' names too.
  EDDY_ASSIGN_OR_RETURN(reservation_, kernels::Reservation::Make(work.tenant().memory, 2 * summary_.SpaceUsedLong()));
  return absl::OkStatus();
}

}  // namespace eddy::server
