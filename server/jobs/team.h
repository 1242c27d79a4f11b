// The replicas of one job, one on each member of a group.
#ifndef EDDY_SERVER_JOBS_TEAM_H_
#define EDDY_SERVER_JOBS_TEAM_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "core/training/parcel.h"
#include "server/group/carrier.h"
#include "server/jobs/course.h"

namespace eddy::server {

// The replicas do each step and each evaluation together. Each works out its own part, and then all meet. From there on
// they come to the same outcome: a member's error is everyone's, and if one gives up, all do.
//
// Only the leader changes the job's state, and the others follow a moment later. Each change begins a term. Work that
// was begun in different terms is given up, so no member acts on what the leader has since called off.
//
// Meetings are for the job's own thread, and need neither its lock nor a core.
class Team {
 public:
  // One member's work on a step.
  struct Part {
    training::Tally tally;
    std::vector<absl::Status> bad_batches;
    // Of its ledger.
    std::vector<std::string> entries;
  };
  // All members' work, but that `part` lacks the sums, which are still packed, and this member's own entries.
  struct Pooled {
    absl::Status Unpack(runtime::Context& context);

    Part part;
    training::Parcel gradients, states;
  };

  // The leader founds it, and the others join when they get its order.
  static absl::StatusOr<std::shared_ptr<Team>> Found(Carrier& carrier, const Key& key);
  static absl::StatusOr<std::shared_ptr<Team>> Join(Carrier& carrier, const talk::Order& order);
  ~Team() { Dismiss(); }

  Group& group() const { return carrier_.group(); }
  Carrier& carrier() const { return carrier_; }
  Channel& channel() const { return *channel_; }
  bool leads() const { return group().leads(); }
  Course::Share share() const { return {group().rank(), group().size()}; }

  // Each member says once whether it has its replica; later calls do nothing.
  absl::Status Form(const absl::Status& own);
  void Listen(Group::Listener listener) { group().Listen(id_, std::move(listener)); }
  // Stops listening. On the leader, it also has the others delete their replicas.
  void Dismiss();

  int64_t term() const { return term_; }
  void EnterTerm(int64_t term) { term_ = term; }
  // Whether a meeting has shown that the leader is in a later term, whose order is yet to come.
  bool is_behind() const { return term_ < leaders_term_; }
  void Announce(const v1::Job& status, int64_t hopeless_step);
  void AnnounceRound(int64_t step);

  // No meeting can be had: it is not formed, a member has left, or the group has stopped.
  bool is_over() const { return !is_formed_ || has_parted_ || !group().fault().ok(); }
  // The error with which a member gives up its work, and so everyone's.
  static absl::Status GivingUp() { return absl::AbortedError("the job has stopped"); }
  // Whether an error of a meeting is no failure of the job's.
  bool IsCalledOff(const absl::Status& status) const { return absl::IsAborted(status) || is_over(); }

  // The meetings. `term` is that in which the member began its work.
  absl::StatusOr<training::Figures> PoolFigures(int64_t term, const absl::StatusOr<training::Figures>& own);
  absl::StatusOr<Pooled> PoolStep(int64_t term, absl::StatusOr<Part> own, const training::Trainer& trainer, Work& work);
  // After PoolStep: all apply the step, or none. `skips` is what the member's optimiser has decided.
  absl::Status Vote(const absl::Status& own, bool skips);
  // Tells the others, who may be waiting for this member.
  void Leave();

 private:
  Team(Carrier& carrier, const talk::Order::Name& job, int64_t id) : carrier_(carrier), job_(job), id_(id) {}

  static absl::StatusOr<std::shared_ptr<Team>> Open(Carrier& carrier, const talk::Order::Name& job, int64_t id);
  absl::StatusOr<std::vector<talk::Report>> Meet(int64_t term, const absl::Status& error, talk::Report own);
  void Post(talk::Order order);

  Carrier& carrier_;
  const talk::Order::Name job_;
  const int64_t id_;
  std::unique_ptr<Channel> channel_;
  bool has_answered_ = false;
  std::atomic<bool> is_formed_ = false, has_parted_ = false, is_dismissed_ = false;
  std::atomic<int64_t> term_ = 0, leaders_term_ = 0, announced_round_ = 0;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_JOBS_TEAM_H_
