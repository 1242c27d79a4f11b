// What each method of TrainingService does, apart from gRPC. training.proto documents them.
#ifndef EDDY_SERVER_TRAINING_METHODS_H_
#define EDDY_SERVER_TRAINING_METHODS_H_

#include "eddy/v1/training.pb.h"
#include "server/methods.h"

namespace eddy::server {

absl::Status CreateJob(Call& call, const v1::CreateJobRequest& request, v1::Job& response);
absl::Status GetJob(Call& call, const v1::GetJobRequest& request, v1::Job& response);
absl::Status ListJobs(Call& call, const v1::ListJobsRequest& request, v1::ListJobsResponse& response);
absl::Status DeleteJob(Call& call, const v1::DeleteJobRequest& request, v1::DeleteJobResponse& response);
absl::Status PauseJob(Call& call, const v1::ChangeJobRequest& request, v1::Job& response);
absl::Status ResumeJob(Call& call, const v1::ChangeJobRequest& request, v1::Job& response);
absl::Status CancelJob(Call& call, const v1::ChangeJobRequest& request, v1::Job& response);
absl::Status CheckpointJob(Call& call, const v1::ChangeJobRequest& request, v1::Job& response);
absl::Status ShareJob(Call& call, const v1::ShareJobRequest& request, v1::Job& response);
absl::Status WaitJob(Call& call, const v1::WaitJobRequest& request, v1::Job& response);
absl::Status FindContribution(Call& call, const v1::FindContributionRequest& request,
                              v1::FindContributionResponse& response);
absl::Status SnapshotJob(Call& call, const v1::SnapshotJobRequest& request, v1::Snapshot& response);
absl::Status GetWeights(Call& call, const v1::GetWeightsRequest& request, v1::GetWeightsResponse& response);
absl::Status OpenJobProgram(Call& call, const v1::OpenJobProgramRequest& request, v1::LoadedProgram& response);
absl::Status CreateDataset(Call& call, const v1::CreateDatasetRequest& request, v1::Dataset& response);
absl::Status GetDataset(Call& call, const v1::GetDatasetRequest& request, v1::Dataset& response);
absl::Status ListDatasets(Call& call, const v1::ListDatasetsRequest& request, v1::ListDatasetsResponse& response);
absl::Status DeleteDataset(Call& call, const v1::DeleteDatasetRequest& request, v1::DeleteDatasetResponse& response);
absl::Status WatchJob(Call& call, const v1::WatchJobRequest& request, const Send<v1::WatchJobResponse>& send);

// The job itself answers repeats of these.
absl::Status Contribute(Call& call, const v1::ContributeRequest& request, v1::Contribution& response);
absl::Status StepJob(Call& call, const v1::ChangeJobRequest& request, v1::Contribution& response);

}  // namespace eddy::server

#endif  // EDDY_SERVER_TRAINING_METHODS_H_
