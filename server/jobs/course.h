// What a job computes, as its spec says: its batches, steps and evaluations.
#ifndef EDDY_SERVER_JOBS_COURSE_H_
#define EDDY_SERVER_JOBS_COURSE_H_

#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "core/training/feed.h"
#include "server/jobs/settings.h"
#include "server/named/named_dataset.h"
#include "server/work.h"

namespace eddy::server {

struct JobData {
  // Either may be null.
  std::shared_ptr<const Examples> training, evaluation;
};

// Its const methods are thread-safe, and the others are for the job's own thread. Those that take a context need a
// core.
class Course {
 public:
  // One of so many equal runs of consecutive batches.
  struct Share {
    int index = 0, count = 1;
  };

  // Only the types of the parameters matter.
  static absl::StatusOr<std::unique_ptr<Course>> Make(const v1::JobSpec& spec, const training::NamedValues& parameters,
                                                      JobData data, runtime::Context& context);
  // For a new job: fails unless the data sets' batches suit the programs, and a round could fit the memory.
  absl::Status Check(const training::Weights& weights, runtime::Context& context);

  const SpecOutline& outline() const { return outline_; }
  v1::Job::Definition Definition() const;
  const Settings& settings() const { return settings_; }
  const training::Trainer& trainer() const { return trainer_; }
  const JobData& data() const { return data_; }
  bool has_feed() const { return feed_.has_value(); }
  // 0 if there is no limit.
  int64_t total_steps() const { return total_steps_; }
  bool IsOver(int64_t steps_done) const { return total_steps_ > 0 && steps_done >= total_steps_; }
  // Of the feed's batches, before the job fails.
  int64_t most_bad_in_a_row() const { return std::min<int64_t>(100, 2 * feed_->batches_per_epoch()); }
  double EpochsAfter(int64_t steps_done) const;
  bool EvaluatesAfter(int64_t steps_done) const;

  // The random key of a client's batch.
  int64_t KeyOf(int64_t step, int64_t distinction) const;

  // Adds a share of the feed's batches for the next step to the tally. Those that are bad are left out, and their
  // errors returned.
  absl::StatusOr<std::vector<absl::Status>> AddBatches(const training::Weights& weights, Share share,
                                                       training::Tally& tally, runtime::Context& context);
  absl::StatusOr<training::Figures> Evaluate(const training::Weights& weights, Share share, runtime::Context& context);

 private:
  Course(SpecOutline outline, Settings settings, JobData data)
      : outline_(std::move(outline)), settings_(settings), data_(std::move(data)) {}

  absl::Status PlanFeed(runtime::Context& context);
  absl::Status PlanEvaluation(const v1::JobSpec::Evaluation& evaluation, runtime::Context& context);
  int64_t BatchesAfter(int64_t steps_done) const;

  runtime::HeapCharge charge_;
  const SpecOutline outline_;
  const Settings settings_;
  const JobData data_;
  training::Trainer trainer_;
  std::optional<training::Feed> feed_, evaluation_feed_;
  training::Function evaluated_;
  int64_t total_steps_ = 0, total_batches_ = std::numeric_limits<int64_t>::max();
  kernels::Reservation reservation_;
};

// Whether the same inputs would fail so on any server, at any time.
bool IsFaultOfInputs(const absl::Status& status);

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_COURSE_H_
