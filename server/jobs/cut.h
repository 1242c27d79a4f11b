// A job at one moment, as it is stored and as it is copied to a group's members.
#ifndef EDDY_SERVER_JOBS_CUT_H_
#define EDDY_SERVER_JOBS_CUT_H_

#include <memory>
#include <vector>

#include "server/jobs/course.h"

namespace eddy::server {

struct Cut {
  v1::Job status;
  training::State state;
  // At least those since the last cut that was saved.
  std::vector<StateFolder::Entry> contributions, events;
  int64_t oldest_event = 0;
};

// The state's parameters whose role is wanted, and its optimiser's slots, with prefixes to their names that keep them
// apart.
Tensors NamedParameters(const training::State& state, absl::FunctionRef<bool(training::Parameter::Role)> is_wanted);
Tensors NamedSlots(const training::State& state, const Course& course);

// Makes a job's course again, and from all those tensors the state of a cut that has its status. It needs a core.
absl::StatusOr<std::unique_ptr<Course>> Revive(const v1::JobSpec& spec, const Tensors& tensors, JobData data, Cut& cut,
                                               runtime::Context& context);

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_CUT_H_
