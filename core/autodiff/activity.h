// Which values need a gradient.
#ifndef EDDY_CORE_AUTODIFF_ACTIVITY_H_
#define EDDY_CORE_AUTODIFF_ACTIVITY_H_

#include <vector>

#include "core/ir/program.h"

namespace eddy::autodiff {

// A value is active if it lies on a path of floats from one of `sources` to one of `sinks`, through any branch and any
// number of trips round a loop.
class Activity {
 public:
  Activity(const ir::Program& program, const ir::Values& sources, const ir::Values& sinks);

  // Values that are made later are not active.
  bool operator()(const ir::Value* value) const { return value->id < std::ssize(active_) && active_[value->id]; }

 private:
  std::vector<bool> active_;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_ACTIVITY_H_
