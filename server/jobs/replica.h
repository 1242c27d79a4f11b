// Copies a job from a group's leader to the other members.
#ifndef EDDY_SERVER_JOBS_REPLICA_H_
#define EDDY_SERVER_JOBS_REPLICA_H_

#include <memory>

#include "server/jobs/cut.h"
#include "server/jobs/team.h"

namespace eddy::server {

struct Replica {
  std::unique_ptr<Course> course;
  Cut cut;
};

// Every member of a new team calls one of these, and then Team::Form with its outcome. The cut has all that the job
// remembers.
absl::Status SendReplica(Team& team, const v1::JobSpec& spec, const Course& course, const Cut& cut, Work& work);
absl::StatusOr<Replica> ReceiveReplica(Team& team, Work& work);

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_REPLICA_H_
