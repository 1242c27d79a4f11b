#include "server/jobs/archive.h"

#include <algorithm>
#include <functional>

#include "server/jobs/ledger.h"
#include "server/named/disk_quota.h"

namespace eddy::server {
namespace {

using Role = training::Parameter::Role;

// Logs, and roles of files.
constexpr std::string_view kDefinition = "definition", kCheckpoints = "checkpoints", kContributions = "contributions",
                           kEvents = "events";
constexpr std::string_view kFrozen = "frozen", kTrainingData = "training", kEvaluationData = "evaluation";

std::string RoleOf(int64_t step) { return absl::StrCat("checkpoint ", step); }

bool IsFrozen(Role role) { return role == Role::kFrozen; }

}  // namespace

absl::StatusOr<std::unique_ptr<Archive>> Archive::Create(StateFolder& folder, const Key& key, const v1::JobSpec& spec,
                                                         const Course& course, Cut& cut, Work& work) {
  std::unique_ptr<Archive> archive(new Archive(folder, 0));
  EDDY_ASSIGN_OR_RETURN(const NewFile frozen,
                        WriteWithinQuota(folder, NamedParameters(cut.state, IsFrozen), spec.ByteSizeLong(), work));
  EDDY_RETURN_IF_ERROR(archive->Save(course, cut, work, [&](StateFolder::Transaction& change) {
    const int64_t id = archive->id_ = change.AddItem(kKind, key, "");
    change.Put(id, kDefinition, 0, spec.SerializeAsString());
    change.Attach(id, kFrozen, *frozen.pin);
    if (course.data().training != nullptr) change.Attach(id, kTrainingData, *course.data().training->file);
    if (course.data().evaluation != nullptr) change.Attach(id, kEvaluationData, *course.data().evaluation->file);
  }));
  return archive;
}

absl::Status Archive::Save(const Course& course, Cut& cut, Work& work) {
  return Save(course, cut, work, [](StateFolder::Transaction&) {});
}

absl::Status Archive::Save(const Course& course, Cut& cut, Work& work,
                           absl::FunctionRef<void(StateFolder::Transaction&)> first) {
  v1::Job& status = cut.status;
  std::vector<Checkpoint> kept = checkpoints_;
  size_t record_bytes = status.ByteSizeLong();
  for (const auto* entries : {&cut.contributions, &cut.events}) {
    for (const StateFolder::Entry& each : *entries) record_bytes += each.bytes.size();
  }
  NewFile file;
  if (kept.empty() || kept.back().step < status.step()) {
    Tensors tensors = NamedParameters(cut.state, std::not_fn(IsFrozen));
    tensors.merge(NamedSlots(cut.state, course));
    EDDY_ASSIGN_OR_RETURN(file, WriteWithinQuota(folder_, tensors, record_bytes, work));
    kept.push_back({status.step(), status.contribution_count()});
  } else {
    EDDY_ASSIGN_OR_RETURN(file.room, ClaimDisk(folder_, record_bytes, work.tenant()));
  }
  const size_t dropped = kept.size() - std::min(kept.size(), course.settings().checkpoints.keep);
  kept.erase(kept.begin(), kept.begin() + dropped);
  status.clear_checkpoint_steps();
  for (const Checkpoint& each : kept) status.add_checkpoint_steps(each.step);
  status.clear_checkpoint_error();
  const std::string summary = status.SerializeAsString();

  EDDY_RETURN_IF_ERROR(folder_.Change([&](StateFolder::Transaction& change) {
    first(change);
    change.SetSummary(id_, summary);
    if (file.pin != nullptr) change.Attach(id_, RoleOf(status.step()), *file.pin);
    for (size_t i = 0; i < dropped; ++i) change.Detach(id_, RoleOf(checkpoints_[i].step));
    change.KeepOnly(id_, kCheckpoints, kept[0].step, status.step());
    change.KeepOnly(id_, kContributions, kept[0].contribution_count - Ledger::kWindow + 1, status.contribution_count());
    change.KeepOnly(id_, kEvents, cut.oldest_event, status.cursor());
    change.Put(id_, kCheckpoints, status.step(), summary);
    for (const StateFolder::Entry& each : cut.contributions) change.Put(id_, kContributions, each.position, each.bytes);
    for (const StateFolder::Entry& each : cut.events) change.Put(id_, kEvents, each.position, each.bytes);
  }));
  checkpoints_ = std::move(kept);
  return absl::OkStatus();
}

absl::Status Archive::SaveGuests(const v1::Job& status) {
  EDDY_ASSIGN_OR_RETURN(const std::string stored, folder_.SummaryOf(id_));
  EDDY_ASSIGN_OR_RETURN(v1::Job summary, ParseRecord<v1::Job>(stored, "the job"));
  *summary.mutable_shared_with() = status.shared_with();
  return folder_.Change([&](StateFolder::Transaction& change) { change.SetSummary(id_, summary.SerializeAsString()); });
}

// Sets the cut's status too.
absl::StatusOr<Tensors> Archive::ReadNewestWhole(Restored& restored, Work& work) {
  EDDY_ASSIGN_OR_RETURN(std::vector<StateFolder::Entry> entries, folder_.Entries(id_, kCheckpoints));
  for (; !entries.empty(); entries.pop_back()) {
    const int64_t step = entries.back().position;
    EDDY_ASSIGN_OR_RETURN(const StateFolder::Pin file, folder_.FileOf(id_, RoleOf(step)));
    absl::StatusOr<Tensors> tensors = folder_.Read(file, work.context());
    if (absl::IsDataLoss(tensors.status())) {
      restored.damaged.emplace_back(step, WithContext(tensors.status(), absl::StrCat("the checkpoint of step ", step)));
      continue;
    }
    for (const StateFolder::Entry& entry : entries) {
      EDDY_ASSIGN_OR_RETURN(restored.cut.status, ParseRecord<v1::Job>(entry.bytes, "a checkpoint"));
      checkpoints_.push_back({entry.position, restored.cut.status.contribution_count()});
    }
    return tensors;
  }
  if (restored.damaged.empty()) return Error(Reason::kDamagedState, "it has no checkpoint");
  return WithContext(restored.damaged[0].second, "none of its checkpoints is whole");
}

absl::StatusOr<Archive::Restored> Archive::Restore(StateFolder& folder, ExampleReader& examples, int64_t id,
                                                   Work& work) {
  Restored restored = {std::unique_ptr<Archive>(new Archive(folder, id))};
  Cut& cut = restored.cut;
  EDDY_ASSIGN_OR_RETURN(restored.spec, folder.Record<v1::JobSpec>(id, kDefinition));
  EDDY_ASSIGN_OR_RETURN(Tensors tensors, restored.archive->ReadNewestWhole(restored, work));
  EDDY_ASSIGN_OR_RETURN(const StateFolder::Pin frozen_file, folder.FileOf(id, kFrozen));
  EDDY_ASSIGN_OR_RETURN(Tensors frozen, folder.Read(frozen_file, work.context()));
  tensors.merge(frozen);
  JobData data;
  EDDY_ASSIGN_OR_RETURN(data.training, examples.Read(id, kTrainingData, work));
  EDDY_ASSIGN_OR_RETURN(data.evaluation, examples.Read(id, kEvaluationData, work));
  EDDY_ASSIGN_OR_RETURN(cut.contributions, folder.Entries(id, kContributions));
  EDDY_ASSIGN_OR_RETURN(cut.events, folder.Entries(id, kEvents));

  EDDY_RETURN_IF_ERROR(work.AcquireCoreToPrepare());
  EDDY_ASSIGN_OR_RETURN(restored.course, Revive(restored.spec, tensors, std::move(data), cut, work.context()));
  work.ReleaseCore();
  cut.status.clear_checkpoint_steps();
  for (const Checkpoint& each : restored.archive->checkpoints_) cut.status.add_checkpoint_steps(each.step);
  if (restored.damaged.empty()) return restored;

  for (const auto& [step, error] : restored.damaged) {
    EDDY_ASSIGN_OR_RETURN(const StateFolder::Pin file, folder.FileOf(id, RoleOf(step)));
    if (file != nullptr) folder.SetAside(*file);
  }
  EDDY_RETURN_IF_ERROR(folder.Change([&](StateFolder::Transaction& change) {
    for (const auto& [step, error] : restored.damaged) change.Detach(id, RoleOf(step));
    change.KeepOnly(id, kCheckpoints, 0, cut.status.step());
    change.KeepOnly(id, kContributions, 0, cut.status.contribution_count());
    change.KeepOnly(id, kEvents, 0, cut.status.cursor());
  }));
  return restored;
}

}  // namespace eddy::server
