// Feeding a job.
#include <map>

#include "core/wire/types.h"
#include "server/job_access.h"
#include "server/named/checksum.h"
#include "server/training_methods.h"

namespace eddy::server {
namespace {

using training::Contribution;
using training::NamedValues;

// Each of these sets the offer's computation. With a checksum, it adds what it reads to that.
absl::Status ReadBatch(Call& call, const v1::ContributeRequest::Batch& batch, const training::Trainer& trainer,
                       Checksum* checksum, Offer& offer) {
  EDDY_RETURN_IF_ERROR(wire::RequireKnownFields(batch));
  EDDY_ASSIGN_OR_RETURN(engine::Values inputs, call.DecodeInputs(batch.inputs(), *trainer.model().function()));
  for (size_t i = 0; i < inputs.size() && checksum != nullptr; ++i)
    EDDY_RETURN_IF_ERROR(checksum->AddValue(inputs[i], call.context()));
  offer.is_batch = true;
  offer.compute = [&trainer, inputs = std::move(inputs)](const training::Weights& weights, int64_t key,
                                                         runtime::Context& context) {
    return trainer.model().Differentiate(inputs, weights, key, context);
  };
  return absl::OkStatus();
}

absl::Status ReadGradients(Call& call, const v1::ContributeRequest::Gradients& gradients,
                           const training::Trainer& trainer, Checksum* checksum, Offer& offer) {
  EDDY_RETURN_IF_ERROR(wire::RequireKnownFields(gradients));
  EDDY_ASSIGN_OR_RETURN(const NamedValues values, call.DecodeTensors(gradients.values(), "the gradient of"));
  EDDY_ASSIGN_OR_RETURN(const NamedValues indices, call.DecodeTensors(gradients.indices(), "the indices of"));
  training::Figures figures;
  if (gradients.has_loss()) figures.AddLoss(gradients.loss());
  for (const auto& [name, value] :
       std::map<std::string, double>(gradients.metrics().begin(), gradients.metrics().end()))
    figures.AddMetric(name, value);
  if (gradients.has_step()) offer.step = gradients.step();
  if (checksum != nullptr) {
    checksum->AddCount(offer.step.value_or(-1));
    checksum->AddNumber(gradients.loss());
    for (const auto& [name, value] : figures.metrics()) {
      checksum->AddText(name);
      checksum->AddNumber(value);
    }
    for (const NamedValues* part : {&values, &indices}) {
      for (const auto& [name, value] : *part) {
        checksum->AddText(name);
        EDDY_RETURN_IF_ERROR(checksum->AddValue(value, call.context()));
      }
    }
  }
  offer.compute = [&trainer, values, indices, figures](const training::Weights&, int64_t,
                                                       runtime::Context& context) -> absl::StatusOr<Contribution> {
    EDDY_ASSIGN_OR_RETURN(engine::Values term, trainer.AdmitGradients(values, indices, context));
    return Contribution{.gradients = std::move(term), .figures = figures};
  };
  return absl::OkStatus();
}

}  // namespace

absl::Status Contribute(Call& call, const v1::ContributeRequest& request, v1::Contribution& response) {
  // Beyond these, a weight or a sum of weights would not fit an f32.
  constexpr double kLeastWeight = 1e-20, kGreatestWeight = 1e20;
  call.Release(request.release());
  EDDY_ASSIGN_OR_RETURN(const Job::Pointer job, FindJob(call, request.job()));
  if (!request.has_batch() && !request.has_gradients())
    return Error(Reason::kInvalidInput, "the request has neither a batch nor gradients");
  Offer offer = {.request_id = request.request_id(),
                 .previous = request.previous(),
                 .weight = request.has_weight() ? request.weight() : 1,
                 .accumulates = request.accumulate()};
  if (!(offer.weight >= kLeastWeight && offer.weight <= kGreatestWeight))
    return Error(Reason::kInvalidInput, "the weight must be positive, from ", kLeastWeight, " to ", kGreatestWeight,
                 ", but is ", offer.weight);

  Checksum checksum;
  checksum.AddCount(request.content_case());
  checksum.AddCount(offer.accumulates);
  checksum.AddNumber(offer.weight);
  Checksum* wanted = offer.request_id.empty() ? nullptr : &checksum;
  const training::Trainer& trainer = job->course().trainer();
  // A small request may name large values many times.
  if (wanted != nullptr) EDDY_RETURN_IF_ERROR(call.AcquireCore());
  EDDY_RETURN_IF_ERROR(request.has_batch() ? ReadBatch(call, request.batch(), trainer, wanted, offer)
                                           : ReadGradients(call, request.gradients(), trainer, wanted, offer));
  if (wanted != nullptr) offer.checksum = checksum.value();
  EDDY_RETURN_IF_ERROR(call.Synchronize());
  call.ReleaseCore();
  EDDY_ASSIGN_OR_RETURN(response, job->Contribute(offer, call));
  return absl::OkStatus();
}

absl::Status StepJob(Call& call, const v1::ChangeJobRequest& request, v1::Contribution& response) {
  EDDY_ASSIGN_OR_RETURN(const Job::Pointer job, FindJob(call, request.name()));
  EDDY_ASSIGN_OR_RETURN(response, job->Step(request.request_id(), request.previous(), call));
  return absl::OkStatus();
}

absl::Status FindContribution(Call& call, const v1::FindContributionRequest& request,
                              v1::FindContributionResponse& response) {
  EDDY_ASSIGN_OR_RETURN(const Job::Pointer job, FindJob(call, request.job()));
  if (const auto last = job->LastContribution(request.request_id_prefix())) *response.mutable_contribution() = *last;
  return absl::OkStatus();
}

}  // namespace eddy::server
