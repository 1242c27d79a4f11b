// The servers that one launcher has started together. docs/groups.md explains what they do.
#ifndef EDDY_SERVER_GROUP_GROUP_H_
#define EDDY_SERVER_GROUP_GROUP_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/group/channel.h"
#include "server/group/hello.h"

namespace eddy::server {

// Member 0 leads. MPI says who the members are, and they never change.
//
// A thread on each member keeps a beat: an all-gather of the orders that have been posted since the last. So all get
// the same orders in the same order, and all notice a member that no longer answers.
//
// Thread-safe.
class Group {
 public:
  struct Options {
    std::vector<std::string> library_folders;
    absl::Duration timeout;
    // From any thread: some member has asked all to stop, or the group has a fault.
    std::function<void()> on_stop, on_fault;
  };
  using Listener = std::function<void(const talk::Order&)>;
  // Whoever listens for this team gets the orders to replicate and to dismiss all others.
  static constexpr int64_t kHost = 0;

  // Fails, on every member, unless all are the same program. Its thread must call Leave before it is destroyed.
  static absl::StatusOr<std::unique_ptr<Group>> Join(Options options);
  ~Group();
  // With an error it abandons the group. Otherwise it waits for all to leave, and returns the fault if there is one.
  absl::Status Leave(const absl::Status& outcome);

  int rank() const;
  int size() const { return static_cast<int>(members_.size()); }
  bool leads() const { return rank() == 0; }
  std::string NameOf(int rank) const;
  const std::string& HostOf(int rank) const { return members_[rank].host(); }
  Neighbourhood neighbourhood() const { return Neighbourhood::Of(members_, rank()); }
  absl::Duration timeout() const { return options_.timeout; }
  // For the thread that starts and stops the server.
  Channel& assembly() const { return *assembly_; }

  // On which each member serves. There are none until all do.
  std::vector<int> ports() const;
  void set_ports(std::vector<int> ports);

  // Once there is one, every wait for another member ends with it.
  absl::Status fault() const;
  void AskAllToStop();
  // These make an error every member's fault. The second waits for that, and returns the fault.
  void PostFault(const absl::Status& error);
  absl::Status Abandon(const absl::Status& error);

  void Post(talk::Order order);
  // Returns once every member has acted on what this one has posted.
  absl::Status Flush();
  // Listeners are called on the beat's thread, also for the member's own orders, and must not wait for other members.
  // A null one takes the last away, which is then no longer running.
  void Listen(int64_t team, Listener listener);

  // For the leader: orders the others to replicate a job, and returns its team.
  int64_t NewTeam(const talk::Order::Name& job);
  // Each member takes it, once.
  absl::StatusOr<std::unique_ptr<Channel>> TakeChannel(int64_t team);

 private:
  Group(Options options, std::unique_ptr<MpiLibrary> mpi);

  absl::Status Greet();
  absl::Status KeepBeat();
  absl::Status Obey(const talk::Order& order, int sender);
  absl::Status AwaitBeats(absl::FunctionRef<bool()> is_done) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Options options_;
  const std::unique_ptr<MpiLibrary> mpi_;
  Channel world_;
  std::unique_ptr<Channel> assembly_;
  std::vector<talk::Hello> members_;

  absl::Mutex listeners_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  std::map<int64_t, Listener> listeners_ ABSL_GUARDED_BY(listeners_mutex_);

  mutable absl::Mutex mutex_;
  absl::CondVar has_beaten_;
  talk::Beat next_ ABSL_GUARDED_BY(mutex_);
  int64_t beats_begun_ ABSL_GUARDED_BY(mutex_) = 0, beats_done_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t last_team_ ABSL_GUARDED_BY(mutex_) = kHost;
  std::map<int64_t, std::unique_ptr<Channel>> channels_ ABSL_GUARDED_BY(mutex_);
  std::vector<int> ports_ ABSL_GUARDED_BY(mutex_);
  std::thread beater_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_GROUP_GROUP_H_
