#include "server/jobs/replica.h"

#include <array>

namespace eddy::server {
namespace {

enum TensorSet { kStateSet, kTrainingSet, kEvaluationSet, kSetCount };
using TensorSets = std::array<Tensors, kSetCount>;
using RecordList = google::protobuf::RepeatedPtrField<talk::Replica::Entry>;

TensorSets SetsOf(const Course& course, const training::State& state) {
  TensorSets sets;
  sets[kStateSet] = NamedParameters(state, [](auto) { return true; });
  sets[kStateSet].merge(NamedSlots(state, course));
  if (course.data().training != nullptr) sets[kTrainingSet] = TensorsOf(course.data().training->data);
  if (course.data().evaluation != nullptr) sets[kEvaluationSet] = TensorsOf(course.data().evaluation->data);
  return sets;
}

void PutRecords(const std::vector<StateFolder::Entry>& entries, RecordList& out) {
  for (const StateFolder::Entry& each : entries) {
    talk::Replica::Entry& message = *out.Add();
    message.set_position(each.position);
    message.set_record(each.bytes);
  }
}

std::vector<StateFolder::Entry> RecordsOf(const RecordList& messages) {
  std::vector<StateFolder::Entry> entries;
  for (const talk::Replica::Entry& each : messages) entries.push_back({each.position(), each.record()});
  return entries;
}

// Returns the member's own error once it has kept in step to the end.
absl::Status BroadcastSets(Team& team, TensorSets& sets, absl::Status local, Work& work) {
  for (Tensors& tensors : sets) {
    for (auto& [name, tensor] : tensors)
      EDDY_RETURN_IF_ERROR(team.carrier().Broadcast(team.channel(), tensor, local, work.context()));
  }
  return local.ok() ? work.Synchronize() : local;
}

absl::StatusOr<std::shared_ptr<const Examples>> ExamplesIn(const Tensors& tensors, runtime::Context& context) {
  if (tensors.empty()) return nullptr;
  EDDY_ASSIGN_OR_RETURN(training::Dataset data, DatasetOf(tensors, context));
  return std::make_shared<const Examples>(std::move(data));
}

}  // namespace

absl::Status SendReplica(Team& team, const v1::JobSpec& spec, const Course& course, const Cut& cut, Work& work) {
  TensorSets sets = SetsOf(course, cut.state);
  talk::Replica message;
  *message.mutable_spec() = spec;
  *message.mutable_status() = cut.status;
  PutRecords(cut.contributions, *message.mutable_contributions());
  PutRecords(cut.events, *message.mutable_events());
  for (const Tensors& tensors : sets) {
    talk::Replica::Tensors& set = *message.add_sets();
    for (const auto& [name, tensor] : tensors) {
      talk::Replica::Tensor& header = *set.add_tensors();
      header.set_name(name);
      header.set_dtype(static_cast<int>(tensor.dtype));
      header.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
    }
  }
  EDDY_RETURN_IF_ERROR(team.channel().Exchange(message).status());
  return BroadcastSets(team, sets, absl::OkStatus(), work);
}

absl::StatusOr<Replica> ReceiveReplica(Team& team, Work& work) {
  EDDY_ASSIGN_OR_RETURN(const std::vector<talk::Replica> messages, team.channel().Exchange(talk::Replica()));
  const talk::Replica& message = messages[0];
  TensorSets sets;
  for (int i = 0; i < kSetCount; ++i) {
    for (const talk::Replica::Tensor& header : message.sets(i).tensors()) {
      sets[i][header.name()] = runtime::Tensor::Repeat(static_cast<ir::DType>(header.dtype()), {},
                                                       {header.shape().begin(), header.shape().end()});
    }
  }
  const absl::Status welcome = work.tenant().is_active() ? absl::OkStatus()
                                                         : Error(Reason::kPermissionDenied, "it has no tenant ",
                                                                 Quoted(work.tenant().name), "; see its --tenants");
  EDDY_RETURN_IF_ERROR(BroadcastSets(team, sets, welcome, work));

  EDDY_RETURN_IF_ERROR(work.AcquireCoreToPrepare());
  JobData data;
  EDDY_ASSIGN_OR_RETURN(data.training, ExamplesIn(sets[kTrainingSet], work.context()));
  EDDY_ASSIGN_OR_RETURN(data.evaluation, ExamplesIn(sets[kEvaluationSet], work.context()));
  Replica replica = {.cut = {.status = message.status(),
                             .contributions = RecordsOf(message.contributions()),
                             .events = RecordsOf(message.events())}};
  EDDY_ASSIGN_OR_RETURN(replica.course,
                        Revive(message.spec(), sets[kStateSet], std::move(data), replica.cut, work.context()));
  return replica;
}

}  // namespace eddy::server
