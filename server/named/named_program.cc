#include "server/named/named_program.h"

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "core/wire/program.h"
#include "core/wire/value.h"
#include "server/messages.h"
#include "server/named/disk_quota.h"

namespace eddy::server {
namespace {

constexpr std::string_view kLog = "definition", kParameters = "parameters", kPrefix = "parameter/";

// Arrays go into the record, and tensors into the file.
absl::StatusOr<std::string> Serialize(const StoredProgram& stored, Tensors& tensors, runtime::Context& context) {
  const ir::Program& source = stored.function->source();
  v1::LoadProgramRequest record;
  constexpr size_t kLongestProgram = size_t{1} << 29;
  const std::string program = wire::SerializeProgram(source, kLongestProgram);
  if (program.size() > kLongestProgram)
    return Error(Reason::kLimitExceeded, "a saved program may have at most ", kLongestProgram, " bytes");
  // As an unknown field the bytes are written as they are, and are read back as the message.
  record.mutable_unknown_fields()->AddLengthDelimited(v1::LoadProgramRequest::kProgramFieldNumber, program);
  record.set_display_name(stored.display_name);
  int64_t room = 256 << 20;
  for (int i = 0; i < stored.function->input_count(); ++i) {
    const runtime::Value& value = stored.function->parameters()[i];
    if (const auto* tensor = std::get_if<runtime::Tensor>(&value))
      tensors[absl::StrCat(kPrefix, source.input_names[i])] = *tensor;
    if (!std::holds_alternative<runtime::Array>(value)) continue;
    const std::optional<int64_t> size = wire::EncodedSize(value, /*numbers=*/false, room);
    if (!size.has_value())
      return Error(Reason::kLimitExceeded, "the parameters that are arrays are too large or too deep to be saved");
    room -= *size;
    EDDY_RETURN_IF_ERROR(
        wire::EncodeValue(value, /*numbers=*/false, context, (*record.mutable_parameters())[source.input_names[i]]));
  }
  ir::Pace(static_cast<int64_t>(record.ByteSizeLong()));
  return record.SerializeAsString();
}

}  // namespace

absl::StatusOr<NamedProgram::Pointer> NamedProgram::Create(const Key& key, StoredProgram program, StateFolder* folder,
                                                           int64_t replaced, Work& work) {
  auto named = std::make_shared<NamedProgram>();
  named->program_ = std::move(program);
  named->summary_.set_name(key.name);
  *named->summary_.mutable_save_time() = EncodeTime(absl::Now());
  if (folder == nullptr) return named;
  Tensors tensors;
  EDDY_RETURN_IF_ERROR(work.AcquireCoreToPrepare());
  const auto serialize = [&] { return Serialize(named->program_, tensors, work.context()); };
  EDDY_ASSIGN_OR_RETURN(const auto record, runtime::MakeSupervised(work.context(), serialize));
  work.ReleaseCore();
  EDDY_ASSIGN_OR_RETURN(const NewFile file, WriteWithinQuota(*folder, tensors, record.value.size(), work));
  EDDY_RETURN_IF_ERROR(folder->Change([&](StateFolder::Transaction& change) {
    if (replaced != 0) change.RemoveItem(replaced);
    named->id_ = change.AddItem(kKind, key, named->summary_.SerializeAsString());
    change.Put(named->id_, kLog, 0, record.value);
    change.Attach(named->id_, kParameters, *file.pin);
  }));
  return named;
}

absl::StatusOr<NamedProgram::Pointer> NamedProgram::Load(StateFolder& folder, int64_t id, const Summary& summary,
                                                         Work& work) {
  EDDY_ASSIGN_OR_RETURN(const auto record, folder.Record<v1::LoadProgramRequest>(id, kLog));
  EDDY_ASSIGN_OR_RETURN(const StateFolder::Pin file, folder.FileOf(id, kParameters));
  EDDY_ASSIGN_OR_RETURN(const Tensors tensors, folder.Read(file, work.context()));
  EDDY_RETURN_IF_ERROR(work.AcquireCoreToPrepare());
  const auto read = [&] { return wire::DecodeProgram(record.program()); };
  EDDY_ASSIGN_OR_RETURN(auto function, engine::Function::Load(read, work.context()));
  engine::Values parameters(function->input_count());
  for (const auto& [name, tensor] : tensors) {
    EDDY_ASSIGN_OR_RETURN(const int input, function->FindInput(absl::StripPrefix(name, kPrefix)));
    parameters[input] = tensor;
  }
  for (const auto& [name, value] : record.parameters()) {
    EDDY_ASSIGN_OR_RETURN(const int input, function->FindInput(name));
    EDDY_ASSIGN_OR_RETURN(parameters[input],
                          wire::DecodeValue(value, &function->source().body().arguments[input]->type, work.context()));
  }
  EDDY_RETURN_IF_ERROR(function->BindParameters(std::move(parameters), work.context()));
  EDDY_RETURN_IF_ERROR(work.Synchronize());
  auto named = std::make_shared<NamedProgram>();
  named->program_ = {std::move(function), record.display_name()};
  named->id_ = id;
  named->summary_ = summary;
  return named;
}

}  // namespace eddy::server
