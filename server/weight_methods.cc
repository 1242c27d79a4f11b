// Reading a job's weights, and its program.
#include "server/job_access.h"
#include "server/program_message.h"
#include "server/training_methods.h"

namespace eddy::server {
namespace {

using Named = std::vector<std::pair<std::string, runtime::Value>>;

absl::StatusOr<Named> ReadAll(Call& call, const v1::GetWeightsRequest& request, v1::GetWeightsResponse& response) {
  Named all;
  if (!request.optimizer_state()) {
    EDDY_ASSIGN_OR_RETURN(const auto weights, FindWeights(call, request.weights()));
    for (size_t i = 0; i < weights->values.size(); ++i)
      all.emplace_back(weights->parameters->all()[i].name, weights->values[i]);
    response.set_step(weights->step);
    return all;
  }
  if (request.weights().has_snapshot())
    return Error(Reason::kInvalidInput, "a snapshot does not hold the optimiser's state");
  EDDY_ASSIGN_OR_RETURN(const Job::Pointer job, FindJob(call, request.weights().job()));
  EDDY_ASSIGN_OR_RETURN(const training::State state, job->Read(call));
  for (size_t i = 0; i < state.slots.size(); ++i)
    all.emplace_back(job->course().trainer().optimizer().slots()[i].name, state.slots[i]);
  response.set_step(state.weights.step);
  return all;
}

}  // namespace

absl::Status SnapshotJob(Call& call, const v1::SnapshotJobRequest& request, v1::Snapshot& response) {
  call.Release(request.release());
  v1::WeightSource source;
  source.set_job(request.name());
  EDDY_ASSIGN_OR_RETURN(const auto weights, FindWeights(call, source));
  EDDY_ASSIGN_OR_RETURN(*response.mutable_handle(), call.Store(StoredSnapshot{weights}));
  response.set_step(weights->step);
  return absl::OkStatus();
}

absl::Status GetWeights(Call& call, const v1::GetWeightsRequest& request, v1::GetWeightsResponse& response) {
  call.Release(request.options().release());
  EDDY_ASSIGN_OR_RETURN(Named chosen, ReadAll(call, request, response));
  if (!request.names().empty()) {
    training::NamedValues all(chosen.begin(), chosen.end());
    chosen.clear();
    for (const std::string& name : request.names()) {
      auto found = all.extract(name);
      if (found.empty())
        return Error(Reason::kInvalidInput, "the job has no ",
                     request.optimizer_state() ? "optimiser's state " : "parameter ", Quoted(name),
                     ", or it is named twice");
      chosen.emplace_back(name, std::move(found.mapped()));
    }
  }
  int64_t room = kInlineBytes;
  for (const auto& [name, value] : chosen) room -= std::ssize(name);
  for (auto& [name, value] : chosen) {
    response.add_names(name);
    EDDY_RETURN_IF_ERROR(call.Encode(std::move(value), request.options(), room, *response.add_values()));
  }
  return absl::OkStatus();
}

absl::Status OpenJobProgram(Call& call, const v1::OpenJobProgramRequest& request, v1::LoadedProgram& response) {
  EDDY_ASSIGN_OR_RETURN(const Job::Pointer job, FindJob(call, request.name()));
  return StoreProgram(call, {job->course().trainer().model().function(), request.name()}, response);
}

}  // namespace eddy::server
