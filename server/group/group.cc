#include "server/group/group.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "server/group/mpi_library.h"
#include "server/messages.h"

namespace eddy::server {

Group::Group(Options options, std::unique_ptr<MpiLibrary> mpi)
    : options_(std::move(options)), mpi_(std::move(mpi)), world_(*mpi_, options_.timeout) {}

Group::~Group() = default;

absl::StatusOr<std::unique_ptr<Group>> Group::Join(Options options) {
  absl::StatusOr<std::unique_ptr<MpiLibrary>> mpi = MpiLibrary::Start(options.library_folders);
  EDDY_RETURN_IF_ERROR(WithContext(mpi.status(), "cannot join a group"));
  std::unique_ptr<Group> group(new Group(std::move(options), *std::move(mpi)));
  if (const absl::Status status = group->Greet(); !status.ok()) {
    group->mpi_->Finish();
    return status;
  }
  group->beater_ = std::thread([&self = *group] {
    const absl::Status status = self.KeepBeat();
    if (status.ok()) return;
    self.mpi_->Break(status.message()).IgnoreError();
    self.options_.on_fault();
  });
  return group;
}

absl::Status Group::Greet() {
  EDDY_ASSIGN_OR_RETURN(members_, world_.Exchange(OwnHello()));
  std::vector<std::string> hosts, versions, builds;
  for (const talk::Hello& each : members_) {
    hosts.push_back(each.host());
    versions.push_back(each.version());
    builds.push_back(each.build());
  }
  mpi_->set_hosts(std::move(hosts));
  const auto name_of = [&](int rank) { return NameOf(rank); };
  EDDY_RETURN_IF_ERROR(RequireAlike("version of eddyd", versions, name_of));
  EDDY_RETURN_IF_ERROR(RequireAlike("build of eddyd", builds, name_of));
  EDDY_ASSIGN_OR_RETURN(assembly_, world_.Duplicate());
  return absl::OkStatus();
}

absl::Status Group::Leave(const absl::Status& outcome) {
  if (!outcome.ok()) Abandon(outcome).IgnoreError();
  {
    absl::MutexLock lock(mutex_);
    next_.set_is_done(true);
  }
  beater_.join();
  const absl::Status status = outcome.ok() ? fault() : outcome;
  assembly_ = nullptr;
  mpi_->Finish();
  return status;
}

int Group::rank() const { return mpi_->rank(); }
std::string Group::NameOf(int rank) const { return mpi_->NameOf(rank); }
absl::Status Group::fault() const { return mpi_->fault(); }

std::vector<int> Group::ports() const {
  absl::MutexLock lock(mutex_);
  return ports_;
}

void Group::set_ports(std::vector<int> ports) {
  absl::MutexLock lock(mutex_);
  ports_ = std::move(ports);
}

void Group::AskAllToStop() {
  talk::Order order;
  order.mutable_stop();
  Post(std::move(order));
}

void Group::PostFault(const absl::Status& error) {
  talk::Order order;
  *order.mutable_stop()->mutable_error() = EncodeStatus(error);
  Post(std::move(order));
}

absl::Status Group::Abandon(const absl::Status& error) {
  PostFault(error);
  absl::MutexLock lock(mutex_);
  return AwaitBeats([] { return false; });
}

void Group::Post(talk::Order order) {
  absl::MutexLock lock(mutex_);
  *next_.add_orders() = std::move(order);
}

absl::Status Group::AwaitBeats(absl::FunctionRef<bool()> is_done) {
  while (!is_done()) {
    EDDY_RETURN_IF_ERROR(fault());
    has_beaten_.WaitWithTimeout(&mutex_, absl::Milliseconds(20));
  }
  return absl::OkStatus();
}

absl::Status Group::Flush() {
  absl::MutexLock lock(mutex_);
  // One beat carries the orders, and a member begins the next once it has obeyed them.
  const int64_t last = beats_begun_ + 2;
  return AwaitBeats([&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return beats_done_ >= last; });
}

void Group::Listen(int64_t team, Listener listener) {
  absl::MutexLock lock(listeners_mutex_);
  listeners_.erase(team);
  if (listener != nullptr) listeners_[team] = std::move(listener);
}

int64_t Group::NewTeam(const talk::Order::Name& job) {
  absl::MutexLock lock(mutex_);
  talk::Order& order = *next_.add_orders();
  order.set_team(++last_team_);
  *order.mutable_replicate() = job;
  return last_team_;
}

absl::StatusOr<std::unique_ptr<Channel>> Group::TakeChannel(int64_t team) {
  absl::MutexLock lock(mutex_);
  EDDY_RETURN_IF_ERROR(AwaitBeats([&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return channels_.contains(team); }));
  return std::move(channels_.extract(team).mapped());
}

absl::Status Group::KeepBeat() {
  constexpr absl::Duration kRest = absl::Milliseconds(25);
  while (true) {
    talk::Beat own;
    {
      absl::MutexLock lock(mutex_);
      own.mutable_orders()->Swap(next_.mutable_orders());
      own.set_is_done(next_.is_done());
      ++beats_begun_;
    }
    EDDY_ASSIGN_OR_RETURN(const std::vector<talk::Beat> all, world_.Exchange(own));
    for (int sender = 0; sender < size(); ++sender) {
      for (const talk::Order& order : all[sender].orders()) EDDY_RETURN_IF_ERROR(Obey(order, sender));
    }
    {
      absl::MutexLock lock(mutex_);
      ++beats_done_;
      has_beaten_.SignalAll();
    }
    if (std::ranges::all_of(all, &talk::Beat::is_done)) return absl::OkStatus();
    if (std::ranges::none_of(all, &talk::Beat::orders_size)) absl::SleepFor(kRest);
  }
}

absl::Status Group::Obey(const talk::Order& order, int sender) {
  EDDY_RETURN_IF_ERROR(WithContext(DecodeStatus(order.stop().error()), NameOf(sender)));
  if (order.has_stop()) {
    options_.on_stop();
    return absl::OkStatus();
  }
  if (order.has_replicate()) {
    EDDY_ASSIGN_OR_RETURN(std::unique_ptr<Channel> channel, world_.Duplicate());
    absl::MutexLock lock(mutex_);
    channels_[order.team()] = std::move(channel);
  }
  absl::MutexLock lock(listeners_mutex_);
  const auto listener = listeners_.find(order.has_replicate() || order.has_dismiss() ? kHost : order.team());
  if (listener != listeners_.end()) listener->second(order);
  return absl::OkStatus();
}

}  // namespace eddy::server
