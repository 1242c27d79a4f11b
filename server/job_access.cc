#include "server/job_access.h"

#include "absl/strings/strip.h"
#include "core/wire/types.h"

namespace eddy::server {
namespace {

absl::Status Missing(std::string_view name) { return Catalog<Job>::Missing({.name = std::string(name)}); }

bool IsAnothers(const Call& call, std::string_view name) {
  return name.starts_with('@') && KeyOfSharedName(name).owner != call.tenant().name;
}

}  // namespace

std::string SharedName(const Key& key) { return absl::StrCat("@", key.owner, "/", key.name); }

Key KeyOfSharedName(std::string_view name) {
  const size_t slash = absl::ConsumePrefix(&name, "@") ? name.find('/') : name.npos;
  return slash == name.npos ? Key() : Key{std::string(name.substr(0, slash)), std::string(name.substr(slash + 1))};
}

absl::StatusOr<v1::Job> AsSeenBy(const Call& call, std::string_view name, v1::Job summary) {
  if (!IsAnothers(call, name)) return summary;
  const std::string& guest = call.tenant().name;
  const auto grant = summary.shared_with().find(guest);
  if (grant == summary.shared_with().end() || !call.resources().tenants.Named(KeyOfSharedName(name).owner).is_active())
    return Missing(name);
  const v1::Role role = grant->second;
  if (call.guest_role() == v1::ROLE_UNSPECIFIED)
    return Error(Reason::kPermissionDenied, "only the tenant that owns the job ", Quoted(name), " may do this");
  EDDY_RETURN_IF_ERROR(RequireRole(role, call.guest_role(), "this use of the job " + Quoted(name)));
  summary.set_name(name);
  summary.clear_shared_with();
  (*summary.mutable_shared_with())[guest] = role;
  return summary;
}

absl::StatusOr<Key> KeyOfJob(Call& call, std::string_view name) {
  if (!name.starts_with('@')) return call.KeyOf(name);
  Key key = KeyOfSharedName(name);
  absl::StatusOr<Catalog<Job>::Listed> listed = call.registry().jobs.ListOne(key);
  if (!listed.ok()) return Missing(name);
  EDDY_RETURN_IF_ERROR(AsSeenBy(call, name, std::move(listed->summary)).status());
  return key;
}

absl::StatusOr<Job::Pointer> FindJob(Call& call, std::string_view name) {
  EDDY_ASSIGN_OR_RETURN(const Key key, KeyOfJob(call, name));
  if (!IsAnothers(call, name)) return call.registry().jobs.Find(key, call);
  Work owners(call.resources(), call.resources().tenants.Named(key.owner), call.liveness());
  EDDY_ASSIGN_OR_RETURN(Job::Pointer job, call.registry().jobs.Find(key, owners));
  // The name may have gone to another job meanwhile.
  EDDY_RETURN_IF_ERROR(AsSeenBy(call, name, job->Summarize()).status());
  return job;
}

absl::StatusOr<std::shared_ptr<const training::Weights>> FindWeights(Call& call, const v1::WeightSource& source) {
  EDDY_RETURN_IF_ERROR(wire::RequireKnownFields(source));
  if (source.has_snapshot()) {
    EDDY_ASSIGN_OR_RETURN(const StoredSnapshot stored, call.Find<StoredSnapshot>(source.snapshot()));
    return stored.weights;
  }
  EDDY_ASSIGN_OR_RETURN(const Job::Pointer job, FindJob(call, source.job()));
  EDDY_ASSIGN_OR_RETURN(training::State state, job->Read(call));
  return std::make_shared<const training::Weights>(std::move(state.weights));
}

}  // namespace eddy::server
