// Joins the sums that several servers have made.
#ifndef EDDY_CORE_TRAINING_PARCEL_H_
#define EDDY_CORE_TRAINING_PARCEL_H_

#include <vector>

#include "core/training/averager.h"

namespace eddy::training {

// One server's sum, laid out in a few vectors, so that adding all the servers' vectors is all the traffic that it
// takes. What must not be added has a place that the others fill with zeros: each server's sparse rows, and the last
// server's tensors that are not floating-point. Used by one thread at a time.
class Parcel {
 public:
  // What the others must know of it.
  struct Extent {
    double weight = 0;
    // For each sparse parameter, unless the weight is 0.
    std::vector<int64_t> rows;
  };

  // The averager must outlive it.
  static absl::StatusOr<Parcel> Of(const Averager& averager, Averager::Sum sum, runtime::Context& context);
  const Extent& extent() const { return extent_; }

  // Returns the vectors, one for each dtype that has elements. `all` has its own extent at `rank`.
  absl::StatusOr<std::vector<runtime::Tensor>> Pack(absl::Span<const Extent> all, int rank, runtime::Context& context);
  // Once those hold the sums.
  absl::StatusOr<Averager::Sum> Unpack(runtime::Context& context) &&;

 private:
  const Averager* averager_ = nullptr;
  Extent extent_;
  // Its own total; and once it is packed, views of the vectors.
  engine::Values values_;
  double joint_weight_ = 0;
};

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_PARCEL_H_
