// Creating, controlling and watching jobs.
#include <algorithm>
#include <limits>

#include "absl/time/clock.h"
#include "server/job_access.h"
#include "server/messages.h"
#include "server/pages.h"
#include "server/tenancy/roster.h"
#include "server/training_methods.h"

namespace eddy::server {
namespace {

absl::Status Describe(const Call& call, std::string_view name, const Job& job, bool with_definition, v1::Job& out) {
  EDDY_ASSIGN_OR_RETURN(out, AsSeenBy(call, name, job.Summarize()));
  if (with_definition) *out.mutable_definition() = job.course().Definition();
  return absl::OkStatus();
}

// Of a job from what the request would have made; empty if there are none.
absl::StatusOr<std::string> Differences(Call& call, const v1::CreateJobRequest& request, const Course& course) {
  EDDY_ASSIGN_OR_RETURN(const training::NamedValues given, call.DecodeTensors(request.parameters(), "the parameter"));
  const std::vector<training::Parameter>& parameters = course.trainer().model().parameters()->all();
  const auto is_same = [](const auto& named, const training::Parameter& each) {
    return named.first == each.name && runtime::TypeOf(named.second) == each.type;
  };
  if (!given.empty() && !std::ranges::equal(given, parameters, is_same))
    return "the names or types of the parameters differ";
  EDDY_RETURN_IF_ERROR(call.AcquireCoreToPrepare());
  EDDY_RETURN_IF_ERROR(Settings::From(request.spec()).status());
  EDDY_ASSIGN_OR_RETURN(SpecOutline outline, SpecOutline::Of(request.spec(), call.context()));
  // That of a feed may have been left to the size of an earlier group.
  const int quorum = outline.spec.contributions_per_step();
  if (std::max(quorum, 1) == course.settings().rounds.quorum ||
      (quorum == 0 && course.has_feed() && call.registry().group() != nullptr))
    outline.spec.set_contributions_per_step(course.outline().spec.contributions_per_step());
  std::string differences = outline.DifferencesFrom(course.outline());
  call.ReleaseCore();
  return differences;
}

// One that cannot be read counts as failed.
v1::Job SummaryOf(const Catalog<Job>::Listed& listed) {
  v1::Job summary = listed.summary;
  if (!listed.error.ok()) {
    summary.set_state(v1::Job::STATE_FAILED);
    *summary.mutable_error() = EncodeStatus(listed.error);
  }
  return summary;
}

absl::StatusOr<std::shared_ptr<const Examples>> FindExamples(Call& call, bool is_wanted, std::string_view name) {
  if (!is_wanted) return nullptr;
  if (name.empty()) return Error(Reason::kInvalidInput, "a feed or an evaluation needs the name of a data set");
  EDDY_ASSIGN_OR_RETURN(const auto dataset, call.FindNamed(call.registry().datasets, name));
  return dataset->examples();
}

absl::StatusOr<Job::Pointer> MakeJob(Call& call, const Key& key, const v1::CreateJobRequest& request) {
  // In a group, a step has a batch for each member unless the spec says otherwise. A later group may have another size.
  std::optional<v1::JobSpec> completed;
  if (const Group* group = call.registry().group();
      group != nullptr && request.spec().has_feed() && request.spec().contributions_per_step() == 0)
    completed.emplace(request.spec()).set_contributions_per_step(group->size());
  const v1::JobSpec& spec = completed.has_value() ? *completed : request.spec();
  Job::Start start = {.is_paused = request.paused()};
  EDDY_ASSIGN_OR_RETURN(start.parameters, call.DecodeTensors(request.parameters(), "the parameter"));
  EDDY_ASSIGN_OR_RETURN(start.optimizer_state, call.DecodeTensors(request.optimizer_state(), "the optimiser's state"));
  EDDY_ASSIGN_OR_RETURN(start.data.training, FindExamples(call, spec.has_feed(), spec.feed().dataset()));
  EDDY_ASSIGN_OR_RETURN(start.data.evaluation, FindExamples(call, spec.has_evaluation(), spec.evaluation().dataset()));
  return Job::Create(key, spec, std::move(start), call.registry().folder.get(), call.registry().carrier, call);
}

absl::Status RequireLeader(const Call& call, std::string_view action) {
  const Group* group = call.registry().group();
  if (group == nullptr || group->leads()) return absl::OkStatus();
  const std::vector<int> ports = group->ports();
  return Error(Reason::kNotLeader, "this server is ", group->NameOf(group->rank()),
               " of a group, and only its leader can ", action, "; that is ", group->NameOf(0),
               ports.empty() ? "" : absl::StrCat(", at port ", ports[0]));
}

// For a member that cannot create the job itself, while the leader's client may be about to.
absl::StatusOr<Job::Pointer> AwaitReplica(Call& call, const Key& key) {
  const absl::Time deadline = absl::Now() + call.registry().group()->timeout();
  for (; absl::Now() < deadline; absl::SleepFor(absl::Milliseconds(20))) {
    EDDY_RETURN_IF_ERROR(call.liveness()());
    if (absl::StatusOr<Job::Pointer> job = call.registry().jobs.Find(key, call); job.ok()) return job;
  }
  return RequireLeader(call, "create the job " + Quoted(key.name));
}

// Does something to a job, and describes it afterwards.
absl::Status Act(Call& call, std::string_view name, v1::Job& response, absl::FunctionRef<absl::Status(Job&)> act) {
  EDDY_ASSIGN_OR_RETURN(const Job::Pointer job, FindJob(call, name));
  EDDY_RETURN_IF_ERROR(act(*job));
  return Describe(call, name, *job, /*with_definition=*/false, response);
}

// Once this returns, every member of a group has the change, though one that is voting on a step shows it after that.
absl::Status Change(Call& call, std::string_view name, std::string_view action, v1::Job& response,
                    absl::FunctionRef<absl::Status(Job&)> change) {
  EDDY_RETURN_IF_ERROR(RequireLeader(call, action));
  EDDY_RETURN_IF_ERROR(Act(call, name, response, change));
  return call.registry().group() != nullptr ? call.registry().group()->Flush() : absl::OkStatus();
}

absl::Status ListSharedJobs(Call& call, const v1::ListJobsRequest& request, v1::ListJobsResponse& response) {
  EDDY_ASSIGN_OR_RETURN(auto page, Page<v1::Job>::For(request, *response.mutable_jobs()));
  const std::string& guest = call.tenant().name;
  for (const auto& each :
       call.registry().jobs.List(KeyOfSharedName(request.page_token()), [](const Key&) { return true; })) {
    if (!each.summary.shared_with().contains(guest)) continue;
    const std::string name = SharedName(each.key);
    absl::StatusOr<v1::Job> seen = AsSeenBy(call, name, SummaryOf(each));
    if (!seen.ok() || page.Add(*std::move(seen))) continue;
    response.set_next_page_token(name);
    break;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CreateJob(Call& call, const v1::CreateJobRequest& request, v1::Job& response) {
  using IfTaken = Catalog<Job>::IfTaken;
  call.Release(request.release());
  EDDY_ASSIGN_OR_RETURN(const Key key, call.KeyOf(request.name()));
  bool is_new = false;
  const auto make = [&](int64_t) {
    is_new = true;
    return MakeJob(call, key, request);
  };
  const Group* group = call.registry().group();
  const bool follows = group != nullptr && !group->leads();
  if (!request.exist_ok()) EDDY_RETURN_IF_ERROR(RequireLeader(call, "create a job"));
  const IfTaken if_taken = request.exist_ok() ? IfTaken::kKeep : IfTaken::kFail;
  EDDY_ASSIGN_OR_RETURN(const Job::Pointer job,
                        follows ? AwaitReplica(call, key) : call.registry().jobs.Create(key, if_taken, call, make));
  EDDY_ASSIGN_OR_RETURN(const std::string differences, is_new ? "" : Differences(call, request, job->course()));
  if (!differences.empty()) {
    return Error(Reason::kNameTaken, "the job ", Quoted(key.name), " exists already, with another spec",
                 follows ? " than was given to " + group->NameOf(group->rank()) : "", ": ", differences);
  }
  return Describe(call, request.name(), *job, /*with_definition=*/true, response);
}

absl::Status GetJob(Call& call, const v1::GetJobRequest& request, v1::Job& response) {
  if (const absl::StatusOr<Job::Pointer> job = FindJob(call, request.name()); job.ok())
    return Describe(call, request.name(), **job, request.with_definition(), response);
  EDDY_RETURN_IF_ERROR(call.liveness()());
  EDDY_ASSIGN_OR_RETURN(const Key key, KeyOfJob(call, request.name()));
  EDDY_ASSIGN_OR_RETURN(const auto listed, call.registry().jobs.ListOne(key));
  EDDY_ASSIGN_OR_RETURN(response, AsSeenBy(call, request.name(), SummaryOf(listed)));
  return absl::OkStatus();
}

absl::Status ListJobs(Call& call, const v1::ListJobsRequest& request, v1::ListJobsResponse& response) {
  if (request.shared()) return ListSharedJobs(call, request, response);
  EDDY_ASSIGN_OR_RETURN(*response.mutable_next_page_token(),
                        ListNamed(call, call.registry().jobs, request, *response.mutable_jobs(), SummaryOf));
  return absl::OkStatus();
}

absl::Status DeleteJob(Call& call, const v1::DeleteJobRequest& request, v1::DeleteJobResponse&) {
  EDDY_RETURN_IF_ERROR(RequireLeader(call, "delete a job"));
  EDDY_ASSIGN_OR_RETURN(const Key key, KeyOfJob(call, request.name()));
  return call.registry().jobs.Delete(key, call);
}

absl::Status PauseJob(Call& call, const v1::ChangeJobRequest& request, v1::Job& response) {
  return Change(call, request.name(), "pause a job", response,
                [&](Job& job) { return job.ChangeState(v1::Job::STATE_PAUSED, call); });
}

absl::Status ResumeJob(Call& call, const v1::ChangeJobRequest& request, v1::Job& response) {
  return Change(call, request.name(), "resume a job", response,
                [&](Job& job) { return job.ChangeState(v1::Job::STATE_RUNNING, call); });
}

absl::Status CancelJob(Call& call, const v1::ChangeJobRequest& request, v1::Job& response) {
  return Change(call, request.name(), "cancel a job", response,
                [&](Job& job) { return job.ChangeState(v1::Job::STATE_CANCELLED, call); });
}

absl::Status CheckpointJob(Call& call, const v1::ChangeJobRequest& request, v1::Job& response) {
  return Change(call, request.name(), "checkpoint a job", response,
                [&](Job& job) { return job.Checkpoint(request.previous(), call); });
}

absl::Status ShareJob(Call& call, const v1::ShareJobRequest& request, v1::Job& response) {
  return Change(call, request.name(), "share a job", response, [&](Job& job) {
    EDDY_RETURN_IF_ERROR(CheckTenantName(request.tenant()));
    if (request.tenant() == call.tenant().name)
      return Error(Reason::kInvalidInput, "the job belongs to the tenant ", Quoted(request.tenant()), " already");
    if (request.role() != v1::ROLE_UNSPECIFIED && request.role() != v1::ROLE_WATCH && request.role() != v1::ROLE_RUN)
      return Error(Reason::kInvalidInput, "a job can be shared with the role watch or run");
    return job.Share(request.tenant(), request.role(), call);
  });
}

absl::Status WaitJob(Call& call, const v1::WaitJobRequest& request, v1::Job& response) {
  const std::optional<int64_t> step = request.has_step() ? std::optional(request.step()) : std::nullopt;
  return Act(call, request.name(), response, [&](Job& job) { return job.Wait(step, call); });
}

absl::Status WatchJob(Call& call, const v1::WatchJobRequest& request, const Send<v1::WatchJobResponse>& send) {
  EDDY_ASSIGN_OR_RETURN(Job::Pointer job, FindJob(call, request.name()));
  const int64_t last = request.no_wait() ? job->Summarize().cursor() : std::numeric_limits<int64_t>::max();
  // A watcher that does not read must not keep a deleted job's memory.
  const std::weak_ptr<Job> watched = std::exchange(job, nullptr);
  for (int64_t after = std::max<int64_t>(request.after(), 0); after < last;) {
    if ((job = watched.lock()) == nullptr) return Job::Deleted(request.name());
    EDDY_ASSIGN_OR_RETURN(const v1::WatchJobResponse page, job->EventsAfter(after, call));
    EDDY_RETURN_IF_ERROR(AsSeenBy(call, request.name(), std::exchange(job, nullptr)->Summarize()).status());
    if (page.events().empty()) break;
    after = page.events().rbegin()->cursor();
    EDDY_RETURN_IF_ERROR(send(page));
  }
  return absl::OkStatus();
}

}  // namespace eddy::server
