// Batches of a data set, for one program.
#ifndef EDDY_CORE_TRAINING_FEED_H_
#define EDDY_CORE_TRAINING_FEED_H_

#include <optional>
#include <vector>

#include "core/training/dataset.h"
#include "core/training/program_writer.h"

namespace eddy::training {

struct FeedOptions {
  int64_t batch_size = 1;
  bool drops_remainder = false;
  // Without one, the examples stay in order.
  std::optional<int64_t> seed;
};

// Each batch depends on its number alone, so a job that resumes needs only its step. Used by one thread at a time.
class Feed {
 public:
  struct Batch {
    // For the program, with those absent that the data set does not give.
    engine::Values inputs;
    int64_t size;
  };

  static absl::StatusOr<Feed> Make(const Dataset& dataset, const engine::Function& target, FeedOptions options,
                                   runtime::Context& context);

  int64_t batches_per_epoch() const { return batches_per_epoch_; }
  // They count from 0, through all epochs.
  absl::StatusOr<Batch> Get(int64_t number, runtime::Context& context);

 private:
  FeedOptions options_;
  int64_t example_count_ = 0, batches_per_epoch_ = 0;
  Function order_, pick_;
  engine::Values columns_;
  // For each of the target's inputs, the output of pick_ that it gets, or -1.
  std::vector<int> sources_;
  int64_t epoch_ = -1;
  runtime::Value epochs_order_;
};

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_FEED_H_
