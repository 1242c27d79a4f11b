#include "server/jobs/settings.h"

#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "core/ir/error.h"
#include "core/wire/program.h"
#include "core/wire/types.h"
#include "google/protobuf/util/message_differencer.h"
#include "server/messages.h"

namespace eddy::server {
namespace {

using google::protobuf::Message;

// A setting from a later version must not be passed over. Programs have checks of their own.
absl::Status RequireAllKnown(const Message& message) {
  if (message.GetDescriptor() == v1::Program::descriptor()) return absl::OkStatus();
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty())
    return wire::UnknownField(unknown, message.GetTypeName());
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() != nullptr && !field->is_repeated())
      EDDY_RETURN_IF_ERROR(RequireAllKnown(reflection.GetMessage(message, field)));
  }
  return absl::OkStatus();
}

absl::Duration DurationOf(const google::protobuf::Duration& message) {
  return absl::Seconds(message.seconds()) + absl::Nanoseconds(message.nanos());
}

absl::StatusOr<training::Schedule> ScheduleOf(const v1::Schedule& message, runtime::Context& context) {
  using training::Schedule;
  Schedule schedule = {message.warmup_steps()};
  if (message.has_cosine() || message.has_linear()) {
    const v1::Schedule::Decay& decay = message.has_cosine() ? message.cosine() : message.linear();
    schedule.curve = Schedule::Decay{message.has_cosine(), decay.steps(), decay.final_factor()};
  } else if (const auto& curve = message.exponential(); message.has_exponential()) {
    schedule.curve = Schedule::Exponential{curve.steps(), curve.factor(), curve.staircase()};
  } else if (const auto& pieces = message.piecewise(); message.has_piecewise()) {
    schedule.curve = Schedule::Piecewise{{pieces.boundaries().begin(), pieces.boundaries().end()},
                                         {pieces.factors().begin(), pieces.factors().end()}};
  } else if (message.has_custom()) {
    const absl::StatusOr<training::Function> function = LoadFunction(message.custom(), context);
    EDDY_RETURN_IF_ERROR(WithContext(function.status(), "the schedule"));
    schedule.curve = *function;
  }
  return schedule;
}

training::NewRule RuleOf(const v1::Optimizer& message) {
  training::WeightDecay decay = {message.weight_decay(), {message.no_decay().begin(), message.no_decay().end()}};
  if (message.has_sgd()) return training::Sgd(message.sgd().momentum(), message.sgd().nesterov(), std::move(decay));
  if (const auto& adam = message.adam(); message.has_adam()) {
    return training::Adam(adam.has_beta1() ? adam.beta1() : 0.9, adam.has_beta2() ? adam.beta2() : 0.999,
                          adam.has_epsilon() ? adam.epsilon() : 1e-8, adam.decoupled(), std::move(decay));
  }
  if (const auto& adagrad = message.adagrad(); message.has_adagrad())
    return training::Adagrad(adagrad.has_epsilon() ? adagrad.epsilon() : 1e-10, adagrad.initial_accumulator(),
                             std::move(decay));
  if (!message.has_custom()) return Error(Reason::kInvalidInput, "the job needs an optimiser");
  if (decay.rate != 0) return Error(Reason::kInvalidInput, "a custom optimiser must do its own weight decay");
  absl::StatusOr<std::unique_ptr<ir::Program>> program = wire::DecodeProgram(message.custom());
  EDDY_RETURN_IF_ERROR(WithContext(program.status(), "the optimiser"));
  return training::CustomRule(*std::move(program));
}

uint64_t TakeFingerprint(v1::Program& program) {
  program.clear_files();
  for (v1::Region& region : *program.mutable_regions()) {
    for (v1::Op& op : *region.mutable_ops()) op.clear_location();
  }
  const uint64_t fingerprint = Fingerprint(program);
  program.Clear();
  return fingerprint;
}

}  // namespace

absl::Status CheckDefinitionSize(size_t bytes) {
  constexpr size_t kLargest = 3 << 20;
  if (bytes <= kLargest) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "a job's settings, with the names and types of its inputs, may take at most ",
               kLargest, " bytes");
}

absl::StatusOr<Settings> Settings::From(const v1::JobSpec& spec) {
  // Products of these cannot overflow.
  constexpr int64_t kMostSteps = int64_t{1} << 40, kMillion = 1'000'000;
  EDDY_RETURN_IF_ERROR(RequireAllKnown(spec));
  size_t bytes = spec.ByteSizeLong();
  for (const v1::Program* program : {&spec.program(), &spec.optimizer().custom(), &spec.optimizer().schedule().custom(),
                                     &spec.evaluation().program()})
    bytes -= program->GetCachedSize();
  EDDY_RETURN_IF_ERROR(CheckDefinitionSize(bytes));
  const struct {
    std::string_view name;
    int64_t value, most;
  } counts[] = {{"contributions_per_step", spec.contributions_per_step(), kMillion},
                {"max_staleness", spec.max_staleness(), kMillion},
                {"steps", spec.steps(), kMostSteps},
                {"epochs", spec.feed().epochs(), kMostSteps},
                {"the evaluation's every_steps", spec.evaluation().every_steps(), kMostSteps},
                {"the checkpoints' every_steps", spec.checkpoints().every_steps(), kMostSteps},
                {"the number of checkpoints to keep", spec.checkpoints().keep(), 1000},
                {"history", spec.history(), kMillion}};
  for (const auto& [name, value, most] : counts) {
    if (value < 0 || value > most)
      return Error(Reason::kInvalidInput, name, " must be from 0 to ", most, ", but is ", value);
  }
  Settings settings;
  settings.rounds = {std::max(spec.contributions_per_step(), 1), absl::InfiniteDuration(), spec.max_staleness()};
  if (spec.has_round_timeout()) settings.rounds.timeout = DurationOf(spec.round_timeout());
  if (settings.rounds.timeout <= absl::ZeroDuration())
    return Error(Reason::kInvalidInput, "round_timeout must be above 0");
  if (spec.has_feed() && (spec.has_round_timeout() || spec.max_staleness() > 0))
    return Error(Reason::kInvalidInput,
                 "round_timeout and max_staleness are for a job that clients feed, and this has a data set");

  CheckpointPolicy& checkpoints = settings.checkpoints;
  checkpoints.every_steps = spec.checkpoints().every_steps();
  if (spec.checkpoints().has_every()) checkpoints.every = DurationOf(spec.checkpoints().every());
  if (checkpoints.every < absl::ZeroDuration())
    return Error(Reason::kInvalidInput, "the time between checkpoints is negative");
  checkpoints.every = checkpoints.every == absl::ZeroDuration() ? absl::InfiniteDuration()
                                                                : std::max(checkpoints.every, absl::Milliseconds(10));
  if (spec.checkpoints().keep() > 0) checkpoints.keep = spec.checkpoints().keep();
  if (spec.history() > 0) settings.history = spec.history();
  return settings;
}

absl::StatusOr<training::Function> LoadFunction(const v1::Program& message, runtime::Context& context) {
  return engine::Function::Load([&] { return wire::DecodeProgram(message); }, context);
}

training::ModelOptions ModelOptionsOf(const v1::JobSpec& spec) {
  return {.frozen = {spec.frozen().begin(), spec.frozen().end()},
          .sparse = {spec.sparse().begin(), spec.sparse().end()},
          .state = {spec.state().begin(), spec.state().end()},
          .key_input = spec.key_input(),
          .step_input = spec.step_input(),
          .memory_budget = spec.has_memory_budget() ? std::optional(spec.memory_budget()) : std::nullopt};
}

absl::StatusOr<training::OptimizerOptions> OptimizerOptionsOf(const v1::Optimizer& message,
                                                              const training::NamedValues& parameters,
                                                              runtime::Context& context) {
  for (const std::string& name : message.no_decay()) {
    if (!parameters.contains(name))
      return Error(Reason::kInvalidInput, "no_decay names ", Quoted(name), ", which is not a parameter of the job");
  }
  training::OptimizerOptions options = {.learning_rate = message.learning_rate()};
  if (message.has_max_gradient_norm()) options.max_gradient_norm = message.max_gradient_norm();
  EDDY_ASSIGN_OR_RETURN(options.rule, RuleOf(message));
  EDDY_ASSIGN_OR_RETURN(options.schedule, ScheduleOf(message.schedule(), context));
  return options;
}

absl::StatusOr<SpecOutline> SpecOutline::Of(const v1::JobSpec& spec, runtime::Context& context) {
  // For the copy, and the bytes of a program.
  const auto bytes = static_cast<int64_t>(spec.SpaceUsedLong() + spec.ByteSizeLong());
  EDDY_ASSIGN_OR_RETURN(const kernels::Reservation room, kernels::Reservation::Make(context.account(), bytes));
  EDDY_RETURN_IF_ERROR(context.Poll());
  v1::JobSpec whole = spec;
  SpecOutline outline;
  const auto take = [&](v1::Program* program) { outline.programs.push_back(TakeFingerprint(*program)); };
  take(whole.mutable_program());
  if (whole.optimizer().has_custom()) take(whole.mutable_optimizer()->mutable_custom());
  if (whole.optimizer().schedule().has_custom()) take(whole.mutable_optimizer()->mutable_schedule()->mutable_custom());
  if (whole.evaluation().has_program()) take(whole.mutable_evaluation()->mutable_program());
  // A copy, since a message that is cleared keeps its memory.
  outline.spec.CopyFrom(whole);
  return outline;
}

std::string SpecOutline::DifferencesFrom(const SpecOutline& other) const {
  // The differencer takes a time that is quadratic in the size of a map.
  constexpr size_t kLargestExplained = 8192, kLongestReport = 1000;
  std::string report;
  if (std::max(spec.ByteSizeLong(), other.spec.ByteSizeLong()) > kLargestExplained) {
    if (Fingerprint(spec) != Fingerprint(other.spec)) return "the settings differ";
  } else {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.ReportDifferencesToString(&report);
    differencer.Compare(other.spec, spec);
  }
  if (report.empty()) return programs == other.programs ? "" : "a program differs";
  return Printable(absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(report), {{"\n", "; "}}), kLongestReport);
}

}  // namespace eddy::server
