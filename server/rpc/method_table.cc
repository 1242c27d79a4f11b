#include "server/rpc/method_table.h"

#include "server/messages.h"
#include "server/rpc/exchange.h"
#include "server/training_methods.h"

namespace eddy::server {
namespace {

// The shapes that a method may have.

template <typename Request, typename Response>
using UnaryAction = absl::Status (*)(Call&, const Request&, Response&);

template <typename Request, typename Response>
absl::Status ServeUnary(Exchange& exchange, UnaryAction<Request, Response> action, bool keeps_answer) {
  std::optional<Received<Request>> place;
  EDDY_ASSIGN_OR_RETURN(const Request* request, exchange.First(place));
  Response response;
  const auto act = [&](Call& call) { return action(call, *request, response); };
  EDDY_RETURN_IF_ERROR(keeps_answer ? exchange.Answer(*request, response, act) : exchange.Serve(*request, act));
  return exchange.stream().Write(response, /*is_last=*/true);
}

template <auto kAction>
absl::Status Unary(Exchange& exchange) {
  return ServeUnary(exchange, kAction, /*keeps_answer=*/true);
}

// For an action that answers repeats itself.
template <auto kAction>
absl::Status Unkept(Exchange& exchange) {
  return ServeUnary(exchange, kAction, /*keeps_answer=*/false);
}

template <typename Response>
Send<Response> SendTo(Exchange& exchange) {
  return [&exchange](const Response& response) { return exchange.stream().Write(response); };
}

template <typename Request, typename Response>
absl::Status ServeStream(Exchange& exchange, absl::Status (*action)(Call&, const Request&, const Send<Response>&)) {
  std::optional<Received<Request>> place;
  EDDY_ASSIGN_OR_RETURN(const Request* request, exchange.First(place));
  return exchange.Serve(*request, [&](Call& call) { return action(call, *request, SendTo<Response>(exchange)); });
}

template <auto kAction>
absl::Status Streamed(Exchange& exchange) {
  return ServeStream(exchange, kAction);
}

template <typename Request>
absl::Status Execution(Exchange& exchange) {
  return ServeUnary<Request, v1::Results>(
      exchange,
      [](Call& call, const Request& request, v1::Results& results) { return Execute(call, request, nullptr, results); },
      /*keeps_answer=*/true);
}

template <typename Request>
absl::Status StreamedExecution(Exchange& exchange) {
  std::optional<Received<Request>> place;
  EDDY_ASSIGN_OR_RETURN(const Request* request, exchange.First(place));
  v1::Event last;
  v1::Results& results = *last.mutable_results();
  EDDY_RETURN_IF_ERROR(exchange.Answer(
      *request, results, [&](Call& call) { return Execute(call, *request, SendTo<v1::Event>(exchange), results); }));
  return exchange.stream().Write(last, /*is_last=*/true);
}

absl::Status ServeUpload(Exchange& exchange) {
  std::optional<Received<v1::UploadRequest>> first_place, place;
  EDDY_ASSIGN_OR_RETURN(const v1::UploadRequest* first, exchange.First(first_place));
  const Next<v1::UploadRequest> next = [&] { return exchange.Next(place); };
  v1::RemoteValue response;
  EDDY_RETURN_IF_ERROR(
      exchange.Answer(*first, response, [&](Call& call) { return Upload(call, *first, next, response); }));
  return exchange.stream().Write(response, /*is_last=*/true);
}

absl::Status ServeContributions(Exchange& exchange) {
  for (std::optional<Received<v1::ContributeRequest>> place;;) {
    EDDY_ASSIGN_OR_RETURN(const v1::ContributeRequest* request, exchange.Next(place));
    if (request == nullptr) return absl::OkStatus();
    v1::ContributeResponse response;
    const absl::Status status =
        exchange.Serve(*request, [&](Call& call) { return Contribute(call, *request, *response.mutable_accepted()); });
    if (!status.ok()) *response.mutable_error() = EncodeStatus(status);
    EDDY_RETURN_IF_ERROR(exchange.stream().Write(response));
  }
}

constexpr v1::Role kWatch = v1::ROLE_WATCH, kRun = v1::ROLE_RUN, kAdmin = v1::ROLE_ADMIN;
using enum Method::Guests;

#define EDDY_SERVICE "/eddy.v1.EddyService/"
#define EDDY_TRAINING "/eddy.v1.TrainingService/"
constexpr Method kMethods[] = {
    {EDDY_SERVICE "GetServerInfo", kWatch, Unary<GetServerInfo>},
    {EDDY_SERVICE "LoadProgram", kRun, Unary<LoadProgram>},
    {EDDY_SERVICE "GetProgram", kRun, Unary<GetProgram>},
    {EDDY_SERVICE "ListPrograms", kRun, Unary<ListPrograms>},
    {EDDY_SERVICE "DeleteProgram", kRun, Unary<DeleteProgram>},
    {EDDY_SERVICE "ExportProgram", kRun, Streamed<ExportProgram>},
    {EDDY_SERVICE "SaveProgram", kRun, Unary<SaveProgram>},
    {EDDY_SERVICE "OpenSavedProgram", kRun, Unary<OpenSavedProgram>},
    {EDDY_SERVICE "ListSavedPrograms", kWatch, Unary<ListSavedPrograms>},
    {EDDY_SERVICE "DeleteSavedProgram", kAdmin, Unary<DeleteSavedProgram>},
    {EDDY_SERVICE "SplitProgram", kRun, Unary<SplitProgram>},
    {EDDY_SERVICE "ListSavedValues", kRun, Unary<ListSavedValues>},
    {EDDY_SERVICE "Run", kRun, Execution<v1::RunRequest>, kGuestsToo},
    {EDDY_SERVICE "StreamRun", kRun, StreamedExecution<v1::RunRequest>, kGuestsToo},
    {EDDY_SERVICE "Forward", kRun, Execution<v1::ForwardRequest>, kGuestsToo},
    {EDDY_SERVICE "StreamForward", kRun, StreamedExecution<v1::ForwardRequest>, kGuestsToo},
    {EDDY_SERVICE "Backward", kRun, Execution<v1::BackwardRequest>},
    {EDDY_SERVICE "StreamBackward", kRun, StreamedExecution<v1::BackwardRequest>},
    {EDDY_SERVICE "ValueAndGrad", kRun, Execution<v1::ValueAndGradRequest>, kGuestsToo},
    {EDDY_SERVICE "StreamValueAndGrad", kRun, StreamedExecution<v1::ValueAndGradRequest>, kGuestsToo},
    {EDDY_SERVICE "Upload", kRun, ServeUpload},
    {EDDY_SERVICE "Download", kRun, Streamed<Download>},
    {EDDY_SERVICE "RenewLeases", kRun, Unary<RenewLeases>},
    {EDDY_SERVICE "Release", kRun, Unary<Release>},

    {EDDY_TRAINING "CreateJob", kRun, Unary<CreateJob>},
    {EDDY_TRAINING "GetJob", kWatch, Unary<GetJob>, kGuestsToo},
    {EDDY_TRAINING "ListJobs", kWatch, Unary<ListJobs>, kGuestsToo},
    {EDDY_TRAINING "DeleteJob", kAdmin, Unary<DeleteJob>},
    {EDDY_TRAINING "PauseJob", kRun, Unary<PauseJob>},
    {EDDY_TRAINING "ResumeJob", kRun, Unary<ResumeJob>},
    {EDDY_TRAINING "CancelJob", kRun, Unary<CancelJob>},
    {EDDY_TRAINING "CheckpointJob", kRun, Unary<CheckpointJob>, kGuestsToo},
    {EDDY_TRAINING "ShareJob", kAdmin, Unary<ShareJob>},
    {EDDY_TRAINING "Contribute", kRun, Unkept<Contribute>, kGuestsToo},
    {EDDY_TRAINING "StreamContribute", kRun, ServeContributions, kGuestsToo},
    {EDDY_TRAINING "StepJob", kRun, Unkept<StepJob>, kGuestsToo},
    {EDDY_TRAINING "FindContribution", kRun, Unary<FindContribution>, kGuestsToo},
    {EDDY_TRAINING "WaitJob", kWatch, Unary<WaitJob>, kGuestsToo},
    {EDDY_TRAINING "WatchJob", kWatch, Streamed<WatchJob>, kGuestsToo},
    {EDDY_TRAINING "SnapshotJob", kRun, Unary<SnapshotJob>, kGuestsToo},
    {EDDY_TRAINING "GetWeights", kRun, Unary<GetWeights>, kGuestsToo},
    {EDDY_TRAINING "OpenJobProgram", kRun, Unary<OpenJobProgram>, kGuestsToo},
    {EDDY_TRAINING "CreateDataset", kRun, Unary<CreateDataset>},
    {EDDY_TRAINING "GetDataset", kWatch, Unary<GetDataset>},
    {EDDY_TRAINING "ListDatasets", kWatch, Unary<ListDatasets>},
    {EDDY_TRAINING "DeleteDataset", kAdmin, Unary<DeleteDataset>},
};
#undef EDDY_SERVICE
#undef EDDY_TRAINING

}  // namespace

absl::Span<const Method> AllMethods() { return kMethods; }

}  // namespace eddy::server
