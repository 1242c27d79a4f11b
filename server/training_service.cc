#include "eddy/v1/training.grpc.pb.h"
#include "server/messages.h"
#include "server/services.h"
#include "server/training_methods.h"

namespace eddy::server {
namespace {

using Context = Dispatcher::Context;

class Service final : public v1::TrainingService::Service {
 public:
  explicit Service(Dispatcher dispatcher) : dispatcher_(dispatcher) {}

  EDDY_UNARY(CreateJob, CreateJobRequest, Job)
  EDDY_UNARY(GetJob, GetJobRequest, Job)
  EDDY_UNARY(ListJobs, ListJobsRequest, ListJobsResponse)
  EDDY_UNARY(DeleteJob, DeleteJobRequest, DeleteJobResponse)
  EDDY_UNARY(PauseJob, ChangeJobRequest, Job)
  EDDY_UNARY(ResumeJob, ChangeJobRequest, Job)
  EDDY_UNARY(CancelJob, ChangeJobRequest, Job)
  EDDY_UNARY(CheckpointJob, ChangeJobRequest, Job)
  EDDY_UNARY(WaitJob, WaitJobRequest, Job)
  EDDY_UNARY(FindContribution, FindContributionRequest, FindContributionResponse)
  EDDY_UNARY(SnapshotJob, SnapshotJobRequest, Snapshot)
  EDDY_UNARY(GetWeights, GetWeightsRequest, GetWeightsResponse)
  EDDY_UNARY(OpenJobProgram, OpenJobProgramRequest, LoadedProgram)
  EDDY_UNARY(CreateDataset, CreateDatasetRequest, Dataset)
  EDDY_UNARY(GetDataset, GetDatasetRequest, Dataset)
  EDDY_UNARY(ListDatasets, ListDatasetsRequest, ListDatasetsResponse)
  EDDY_UNARY(DeleteDataset, DeleteDatasetRequest, DeleteDatasetResponse)
  EDDY_STREAM(WatchJob)

  grpc::Status StepJob(Context* context, const v1::ChangeJobRequest* request, v1::Contribution* response) override {
    return ToGrpc(
        dispatcher_.Serve(*context, *request, [&](Call& call) { return server::StepJob(call, *request, *response); }));
  }

  grpc::Status Contribute(Context* context, const v1::ContributeRequest* request, v1::Contribution* response) override {
    return ToGrpc(Take(*context, *request, *response));
  }

  grpc::Status StreamContribute(
      Context* context, grpc::ServerReaderWriter<v1::ContributeResponse, v1::ContributeRequest>* stream) override {
    for (v1::ContributeRequest request; stream->Read(&request);) {
      v1::ContributeResponse response;
      if (const absl::Status status = Take(*context, request, *response.mutable_accepted()); !status.ok())
        *response.mutable_error() = EncodeStatus(status);
      if (!stream->Write(response)) return grpc::Status::CANCELLED;
    }
    return grpc::Status::OK;
  }

 private:
  absl::Status Take(const Context& context, const v1::ContributeRequest& request, v1::Contribution& response) const {
    return dispatcher_.Serve(context, request, [&](Call& call) { return server::Contribute(call, request, response); });
  }

  const Dispatcher dispatcher_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewTrainingService(Dispatcher dispatcher) {
  return std::make_unique<Service>(dispatcher);
}

}  // namespace eddy::server
