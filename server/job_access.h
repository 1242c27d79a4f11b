// The one way from a name in a request to a job: the tenant's own, or "@TENANT/NAME" if that has been shared with it.
#ifndef EDDY_SERVER_JOB_ACCESS_H_
#define EDDY_SERVER_JOB_ACCESS_H_

#include <memory>
#include <string>
#include <string_view>

#include "server/call.h"

namespace eddy::server {

// A job that has not been shared with the caller is like one that does not exist. None of these gives one that the call
// may not use.
absl::StatusOr<Key> KeyOfJob(Call& call, std::string_view name);
absl::StatusOr<Job::Pointer> FindJob(Call& call, std::string_view name);
absl::StatusOr<std::shared_ptr<const training::Weights>> FindWeights(Call& call, const v1::WeightSource& source);

// The summary of the job that the caller has named, as the caller may see it now, if at all.
absl::StatusOr<v1::Job> AsSeenBy(const Call& call, std::string_view name, v1::Job summary);

// Between the key of a job and what other tenants call it. Any other name gives a key that no job has.
std::string SharedName(const Key& key);
Key KeyOfSharedName(std::string_view name);

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOB_ACCESS_H_
