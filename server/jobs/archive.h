// A job's item in the state folder.
#ifndef EDDY_SERVER_JOBS_ARCHIVE_H_
#define EDDY_SERVER_JOBS_ARCHIVE_H_

#include <memory>
#include <vector>

#include "server/jobs/cut.h"

namespace eddy::server {

// Used by one thread at a time.
class Archive {
 public:
  static constexpr std::string_view kKind = "job";

  struct Restored {
    std::unique_ptr<Archive> archive;
    v1::JobSpec spec;
    std::unique_ptr<Course> course;
    Cut cut;
    // The later checkpoints that could not be read, by step.
    std::vector<std::pair<int64_t, absl::Status>> damaged;
  };

  // Writes the job with its first checkpoint.
  static absl::StatusOr<std::unique_ptr<Archive>> Create(StateFolder& folder, const Key& key, const v1::JobSpec& spec,
                                                         const Course& course, Cut& cut, Work& work);
  // From the newest checkpoint that is whole. Later ones are set aside, and all that came after it is dropped.
  static absl::StatusOr<Restored> Restore(StateFolder& folder, ExampleReader& examples, int64_t id, Work& work);

  int64_t id() const { return id_; }

  // Writes a checkpoint, and drops the oldest. If the newest has that step already, it is brought up to date. Sets the
  // cut's `checkpoint_steps`. The cut must be no older than the last.
  absl::Status Save(const Course& course, Cut& cut, Work& work);
  // Puts the `shared_with` of this status into the item's summary.
  absl::Status SaveGuests(const v1::Job& status);

 private:
  struct Checkpoint {
    int64_t step, contribution_count;
  };

  Archive(StateFolder& folder, int64_t id) : folder_(folder), id_(id) {}

  absl::Status Save(const Course& course, Cut& cut, Work& work,
                    absl::FunctionRef<void(StateFolder::Transaction&)> first);
  absl::StatusOr<Tensors> ReadNewestWhole(Restored& restored, Work& work);

  StateFolder& folder_;
  int64_t id_;
  std::vector<Checkpoint> checkpoints_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_ARCHIVE_H_
