#include "server/jobs/team.h"

#include <algorithm>

#include "server/messages.h"

namespace eddy::server {
namespace {

using training::Parcel;

void PutFigures(const training::Figures& figures, talk::Report& report) {
  const auto put = [](const training::Figures::Mean& mean, talk::Report::Mean& out) {
    out.set_value(mean.value());
    out.set_weight(mean.weight);
  };
  if (figures.loss().has_value()) put(figures.loss_mean(), *report.mutable_loss());
  for (const auto& [name, mean] : figures.metric_means()) put(mean, (*report.mutable_metrics())[name]);
}

training::Figures JointFigures(absl::Span<const talk::Report> reports) {
  training::Figures figures;
  for (const talk::Report& report : reports) {
    if (report.has_loss()) figures.AddLoss(report.loss().value(), report.loss().weight());
    // In order, so that all members keep the same ones if there are too many.
    for (const auto& [name, mean] : std::map(report.metrics().begin(), report.metrics().end()))
      figures.AddMetric(name, mean.value(), mean.weight());
  }
  return figures;
}

void PutExtent(const Parcel::Extent& extent, talk::Report::Extent& out) {
  out.set_weight(extent.weight);
  out.mutable_rows()->Assign(extent.rows.begin(), extent.rows.end());
}

Parcel::Extent ExtentOf(const talk::Report::Extent& message) {
  return {message.weight(), {message.rows().begin(), message.rows().end()}};
}

absl::StatusOr<talk::Report> ReportOn(Team::Part part, const training::Trainer& trainer, Team::Pooled& pooled,
                                      Work& work) {
  EDDY_RETURN_IF_ERROR(work.AcquireCore());
  training::Tally& tally = part.tally;
  EDDY_ASSIGN_OR_RETURN(pooled.gradients, Parcel::Of(trainer.gradients(), std::move(tally.gradients), work.context()));
  EDDY_ASSIGN_OR_RETURN(pooled.states, Parcel::Of(trainer.states(), std::move(tally.states), work.context()));
  talk::Report report;
  PutFigures(tally.figures, report);
  report.set_count(tally.count);
  PutExtent(pooled.gradients.extent(), *report.mutable_gradients());
  PutExtent(pooled.states.extent(), *report.mutable_states());
  for (const absl::Status& error : part.bad_batches) *report.add_bad_batches() = EncodeStatus(error);
  for (std::string& entry : part.entries) report.add_entries(std::move(entry));
  return report;
}

Team::Part JointPart(absl::Span<const talk::Report> reports, int rank) {
  Team::Part part = {.tally = {.figures = JointFigures(reports)}};
  for (const talk::Report& report : reports) {
    part.tally.weight += report.gradients().weight();
    part.tally.count += report.count();
    for (const google::rpc::Status& error : report.bad_batches()) part.bad_batches.push_back(DecodeStatus(error));
    if (&report != &reports[rank])
      part.entries.insert(part.entries.end(), report.entries().begin(), report.entries().end());
  }
  return part;
}

absl::Status PackAll(absl::Span<const talk::Report> reports, int rank, Team::Pooled& pooled,
                     std::vector<runtime::Tensor>& vectors, Work& work) {
  std::vector<Parcel::Extent> gradients, states;
  for (const talk::Report& report : reports) {
    gradients.push_back(ExtentOf(report.gradients()));
    states.push_back(ExtentOf(report.states()));
  }
  EDDY_RETURN_IF_ERROR(work.AcquireCore());
  EDDY_ASSIGN_OR_RETURN(vectors, pooled.gradients.Pack(gradients, rank, work.context()));
  EDDY_ASSIGN_OR_RETURN(const auto more, pooled.states.Pack(states, rank, work.context()));
  vectors.insert(vectors.end(), more.begin(), more.end());
  return work.Synchronize();
}

}  // namespace

absl::Status Team::Pooled::Unpack(runtime::Context& context) {
  EDDY_ASSIGN_OR_RETURN(part.tally.gradients, std::move(gradients).Unpack(context));
  EDDY_ASSIGN_OR_RETURN(part.tally.states, std::move(states).Unpack(context));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Team>> Team::Found(Carrier& carrier, const Key& key) {
  talk::Order::Name job;
  job.set_owner(key.owner);
  job.set_name(key.name);
  return Open(carrier, job, carrier.group().NewTeam(job));
}

absl::StatusOr<std::shared_ptr<Team>> Team::Join(Carrier& carrier, const talk::Order& order) {
  return Open(carrier, order.replicate(), order.team());
}

absl::StatusOr<std::shared_ptr<Team>> Team::Open(Carrier& carrier, const talk::Order::Name& job, int64_t id) {
  std::shared_ptr<Team> team(new Team(carrier, job, id));
  EDDY_ASSIGN_OR_RETURN(team->channel_, carrier.group().TakeChannel(id));
  return team;
}

absl::Status Team::Form(const absl::Status& own) {
  if (std::exchange(has_answered_, true)) return own;
  EDDY_RETURN_IF_ERROR(channel_->Agree(own));
  is_formed_ = true;
  return absl::OkStatus();
}

void Team::Dismiss() {
  if (is_dismissed_.exchange(true)) return;
  Listen(nullptr);
  if (!leads()) return;
  talk::Order order;
  *order.mutable_dismiss() = job_;
  Post(std::move(order));
}

void Team::Post(talk::Order order) {
  order.set_team(id_);
  group().Post(std::move(order));
}

void Team::Announce(const v1::Job& status, int64_t hopeless_step) {
  talk::Order order;
  *order.mutable_standing()->mutable_status() = status;
  order.mutable_standing()->set_term(term_);
  order.mutable_standing()->set_hopeless_step(hopeless_step);
  Post(std::move(order));
}

void Team::AnnounceRound(int64_t step) {
  if (announced_round_.exchange(step) == step) return;
  talk::Order order;
  order.set_begun_step(step);
  Post(std::move(order));
}

absl::StatusOr<std::vector<talk::Report>> Team::Meet(int64_t term, const absl::Status& error, talk::Report own) {
  own.set_term(term);
  if (!error.ok()) *own.mutable_error() = EncodeStatus(error);
  EDDY_ASSIGN_OR_RETURN(std::vector<talk::Report> reports, channel_->Exchange(own));
  if (std::ranges::any_of(reports, &talk::Report::leaves)) has_parted_ = true;
  leaders_term_ = reports[0].term();
  if (has_parted_ || std::ranges::count(reports, term, &talk::Report::term) < std::ssize(reports)) return GivingUp();
  for (int rank = 0; rank < std::ssize(reports); ++rank)
    EDDY_RETURN_IF_ERROR(WithContext(DecodeStatus(reports[rank].error()), group().NameOf(rank)));
  return reports;
}

absl::StatusOr<training::Figures> Team::PoolFigures(int64_t term, const absl::StatusOr<training::Figures>& own) {
  talk::Report report;
  if (own.ok()) PutFigures(*own, report);
  EDDY_ASSIGN_OR_RETURN(const std::vector<talk::Report> reports, Meet(term, own.status(), std::move(report)));
  return JointFigures(reports);
}

absl::StatusOr<Team::Pooled> Team::PoolStep(int64_t term, absl::StatusOr<Part> own, const training::Trainer& trainer,
                                            Work& work) {
  Pooled pooled;
  const absl::StatusOr<talk::Report> report =
      own.ok() ? ReportOn(*std::move(own), trainer, pooled, work) : own.status();
  work.ReleaseCore();
  EDDY_ASSIGN_OR_RETURN(const std::vector<talk::Report> reports,
                        Meet(term, report.status(), report.value_or(talk::Report())));
  pooled.part = JointPart(reports, group().rank());
  std::vector<runtime::Tensor> vectors;
  const absl::Status packed = PackAll(reports, group().rank(), pooled, vectors, work);
  work.ReleaseCore();
  EDDY_RETURN_IF_ERROR(carrier_.Sum(*channel_, packed, vectors, work.context()));
  return pooled;
}

absl::Status Team::Vote(const absl::Status& own, bool skips) {
  talk::Report ballot;
  ballot.set_count(skips ? 0 : 1);
  EDDY_ASSIGN_OR_RETURN(const std::vector<talk::Report> ballots, Meet(/*term=*/0, own, ballot));
  if (std::ranges::count(ballots, ballot.count(), &talk::Report::count) == std::ssize(ballots)) return absl::OkStatus();
  return Error(Reason::kArithmetic, "the step is finite on some members of the group, and not on others");
}

void Team::Leave() {
  talk::Report farewell;
  farewell.set_leaves(true);
  while (!is_over()) Meet(term_, absl::OkStatus(), farewell).IgnoreError();
}

}  // namespace eddy::server
