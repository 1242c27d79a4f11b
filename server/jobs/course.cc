#include "server/jobs/course.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "core/ir/error.h"
#include "core/wire/types.h"

namespace eddy::server {
namespace {

using training::DeriveKey;

// Each use of the seed has keys of its own.
enum KeyUse { kShuffle, kFeed, kClient, kEvaluation };

absl::Status InData(const absl::Status& status, std::string_view name) {
  return WithContext(status, absl::StrCat("the data set ", Quoted(name)));
}

// The share's first number, and the one after its last.
std::pair<int64_t, int64_t> RunOf(Course::Share share, int64_t first, int64_t end) {
  const auto boundary = [&](int index) {
    return first + static_cast<int64_t>(absl::int128(end - first) * index / share.count);
  };
  return {boundary(share.index), boundary(share.index + 1)};
}

}  // namespace

bool IsFaultOfInputs(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) || absl::IsFailedPrecondition(status);
}

absl::StatusOr<std::unique_ptr<Course>> Course::Make(const v1::JobSpec& spec, const training::NamedValues& parameters,
                                                     JobData data, runtime::Context& context) {
  EDDY_ASSIGN_OR_RETURN(const Settings settings, Settings::From(spec));
  if (spec.has_feed() != (data.training != nullptr) || spec.has_evaluation() != (data.evaluation != nullptr))
    return Error(Reason::kDamagedState, "its data set is missing");
  EDDY_ASSIGN_OR_RETURN(SpecOutline outline, SpecOutline::Of(spec, context));
  std::unique_ptr<Course> course(new Course(std::move(outline), settings, std::move(data)));
  EDDY_ASSIGN_OR_RETURN(training::Function function, LoadFunction(spec.program(), context));
  // The optimiser's programs may be as large as the model's, before they are loaded too.
  const auto make_trainer = [&] {
    EDDY_ASSIGN_OR_RETURN(training::OptimizerOptions optimizer,
                          OptimizerOptionsOf(spec.optimizer(), parameters, context));
    EDDY_ASSIGN_OR_RETURN(course->trainer_, training::Trainer::Make(function, parameters, ModelOptionsOf(spec),
                                                                    std::move(optimizer), context));
    return absl::OkStatus();
  };
  EDDY_ASSIGN_OR_RETURN(course->charge_, runtime::Supervise(context, make_trainer));
  const v1::Job::Definition definition = course->Definition();
  EDDY_RETURN_IF_ERROR(CheckDefinitionSize(definition.ByteSizeLong()));
  EDDY_ASSIGN_OR_RETURN(course->reservation_,
                        kernels::Reservation::Make(context.account(), 2 * definition.SpaceUsedLong()));
  course->total_steps_ = spec.steps();
  if (spec.has_feed()) EDDY_RETURN_IF_ERROR(InData(course->PlanFeed(context), spec.feed().dataset()));
  if (spec.has_evaluation())
    EDDY_RETURN_IF_ERROR(WithContext(course->PlanEvaluation(spec.evaluation(), context), "the evaluation"));
  return course;
}

v1::Job::Definition Course::Definition() const {
  v1::Job::Definition definition;
  *definition.mutable_spec() = outline_.spec;
  const ir::Program& program = trainer_.model().function()->source();
  const auto describe = [&](const std::string& name, const ir::Type& type, v1::NamedType* out) {
    out->set_name(name);
    wire::EncodeType(type, &program, *out->mutable_type());
  };
  for (size_t i = 0; i < program.input_names.size(); ++i)
    describe(program.input_names[i], program.body().arguments[i]->type, definition.add_inputs());
  for (const training::Parameter& each : trainer_.model().parameters()->all()) {
    describe(each.name, each.type, definition.add_parameters());
    if (each.role == training::Parameter::Role::kTrained) definition.add_trained(each.name);
  }
  return definition;
}

absl::Status Course::PlanFeed(runtime::Context& context) {
  const v1::JobSpec::Feed& spec = outline_.spec.feed();
  training::FeedOptions options = {spec.batch_size(), spec.drop_remainder()};
  if (!spec.in_order()) options.seed = DeriveKey(outline_.spec.seed(), kShuffle);
  EDDY_ASSIGN_OR_RETURN(feed_,
                        training::Feed::Make(data_.training->data, *trainer_.model().function(), options, context));
  if (spec.epochs() == 0) return absl::OkStatus();
  if (__builtin_mul_overflow(spec.epochs(), feed_->batches_per_epoch(), &total_batches_))
    return Error(Reason::kLimitExceeded, spec.epochs(), " epochs have too many batches to count");
  const int64_t steps = (total_batches_ - 1) / settings_.rounds.quorum + 1;
  total_steps_ = total_steps_ == 0 ? steps : std::min(total_steps_, steps);
  return absl::OkStatus();
}

absl::Status Course::PlanEvaluation(const v1::JobSpec::Evaluation& evaluation, runtime::Context& context) {
  constexpr int64_t kUsualBatchSize = 256;
  if (evaluation.every_steps() == 0 && !has_feed() && total_steps_ == 0)
    return Error(Reason::kInvalidInput, "it needs every_steps, as the job has neither epochs nor an end");
  evaluated_ = trainer_.model().function();
  if (evaluation.has_program()) {
    EDDY_ASSIGN_OR_RETURN(evaluated_, LoadFunction(evaluation.program(), context));
    EDDY_RETURN_IF_ERROR(training::CheckLoss(*evaluated_));
  }
  const int64_t batch_size = evaluation.batch_size() != 0 ? evaluation.batch_size()
                             : has_feed()                 ? outline_.spec.feed().batch_size()
                                                          : kUsualBatchSize;
  EDDY_ASSIGN_OR_RETURN(evaluation_feed_,
                        training::Feed::Make(data_.evaluation->data, *evaluated_, {batch_size}, context));
  return absl::OkStatus();
}

absl::Status Course::Check(const training::Weights& weights, runtime::Context& context) {
  double round_bytes = 0;
  for (const training::Parameter& each : weights.parameters->WithRole(training::Parameter::Role::kTrained)) {
    if (!each.is_sparse)
      round_bytes += 1.0 * settings_.rounds.quorum * ir::ElementCount(each.type.shape) * ir::ByteWidth(each.type.dtype);
  }
  if (!has_feed() && round_bytes > context.account().limit()) {
    return Error(Reason::kMemoryLimit, "a round holds ", settings_.rounds.quorum, " gradients, of ", round_bytes,
                 " bytes in all, but the memory limit is ", context.account().limit(), "; use fewer, or accumulate");
  }
  const auto check = [&](std::optional<training::Feed>& feed, const training::Function& function) {
    if (!feed.has_value()) return absl::OkStatus();
    for (const int64_t number : {int64_t{0}, feed->batches_per_epoch() - 1}) {
      EDDY_ASSIGN_OR_RETURN(training::Feed::Batch batch, feed->Get(number, context));
      const absl::Status status = trainer_.model().Complete(*function, batch.inputs, weights, 0, context);
      EDDY_RETURN_IF_ERROR(WithContext(status, number == 0 ? "its first batch" : "the last batch of an epoch"));
    }
    return absl::OkStatus();
  };
  EDDY_RETURN_IF_ERROR(InData(check(feed_, trainer_.model().function()), outline_.spec.feed().dataset()));
  return InData(check(evaluation_feed_, evaluated_), outline_.spec.evaluation().dataset());
}

int64_t Course::BatchesAfter(int64_t steps_done) const {
  return std::min(steps_done * settings_.rounds.quorum, total_batches_);
}

double Course::EpochsAfter(int64_t steps_done) const {
  return has_feed() ? static_cast<double>(BatchesAfter(steps_done)) / feed_->batches_per_epoch() : 0;
}

bool Course::EvaluatesAfter(int64_t steps_done) const {
  if (!evaluation_feed_.has_value() || steps_done == 0) return false;
  if (IsOver(steps_done)) return true;
  if (const int64_t every = outline_.spec.evaluation().every_steps(); every > 0) return steps_done % every == 0;
  return has_feed() && BatchesAfter(steps_done) / feed_->batches_per_epoch() >
                           BatchesAfter(steps_done - 1) / feed_->batches_per_epoch();
}

int64_t Course::KeyOf(int64_t step, int64_t distinction) const {
  return DeriveKey(DeriveKey(DeriveKey(outline_.spec.seed(), kClient), step), distinction);
}

absl::StatusOr<std::vector<absl::Status>> Course::AddBatches(const training::Weights& weights, Share share,
                                                             training::Tally& tally, runtime::Context& context) {
  std::vector<absl::Status> errors;
  const auto [first, end] = RunOf(share, BatchesAfter(weights.step), BatchesAfter(weights.step + 1));
  for (int64_t number = first; number < end; ++number) {
    EDDY_ASSIGN_OR_RETURN(training::Feed::Batch batch, feed_->Get(number, context));
    const int64_t key = DeriveKey(DeriveKey(outline_.spec.seed(), kFeed), number);
    absl::StatusOr<training::Contribution> contribution =
        trainer_.model().Differentiate(std::move(batch.inputs), weights, key, context);
    if (contribution.ok()) {
      contribution->weight = static_cast<double>(batch.size);
      EDDY_RETURN_IF_ERROR(trainer_.Add(tally, *std::move(contribution), context));
      continue;
    }
    // To go on without it would make the weights depend on the server's load.
    if (!IsFaultOfInputs(contribution.status())) return contribution.status();
    const int64_t per_epoch = feed_->batches_per_epoch();
    errors.push_back(WithContext(contribution.status(),
                                 absl::StrCat("batch ", number % per_epoch, " of epoch ", number / per_epoch)));
  }
  return errors;
}

absl::StatusOr<training::Figures> Course::Evaluate(const training::Weights& weights, Share share,
                                                   runtime::Context& context) {
  training::Figures total;
  const auto [first, end] = RunOf(share, 0, evaluation_feed_->batches_per_epoch());
  for (int64_t number = first; number < end; ++number) {
    EDDY_ASSIGN_OR_RETURN(training::Feed::Batch batch, evaluation_feed_->Get(number, context));
    const int64_t key = DeriveKey(DeriveKey(outline_.spec.seed(), kEvaluation), number);
    EDDY_ASSIGN_OR_RETURN(const training::Figures figures,
                          trainer_.model().Evaluate(*evaluated_, std::move(batch.inputs), weights, key, context));
    total.Add(figures, static_cast<double>(batch.size));
  }
  return total;
}

}  // namespace eddy::server
