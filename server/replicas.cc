#include "server/replicas.h"

#include <system_error>

#include "server/jobs/replica.h"

namespace eddy::server {

Replicas::Replicas(Carrier& carrier, Catalog<Job>& jobs, Resources& resources)
    : carrier_(carrier), jobs_(jobs), resources_(resources) {
  carrier_.group().Listen(Group::kHost, [this](const talk::Order& order) { Hear(order); });
}

Replicas::~Replicas() {
  carrier_.group().Listen(Group::kHost, nullptr);
  is_closing_ = true;
  tasks_.clear();
}

void Replicas::Hear(const talk::Order& order) {
  std::erase_if(tasks_, [](const auto& each) {
    return !each.second.valid() || each.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  const talk::Order::Name& name = order.has_replicate() ? order.replicate() : order.dismiss();
  const Key key = {name.owner(), name.name()};
  const auto earlier = std::make_shared<std::future<void>>(std::move(tasks_[key]));
  const auto task = [this, key, order, earlier] {
    if (earlier->valid()) earlier->get();
    Work work(resources_, resources_.tenants.Named(key.owner),
              [this] { return is_closing_ ? Error(Reason::kShuttingDown, "it is stopping") : absl::OkStatus(); });
    order.has_replicate() ? Add(key, order, work) : jobs_.Delete(key, work).IgnoreError();
  };
  try {
    tasks_[key] = std::async(std::launch::async, task);
  } catch (const std::system_error& error) {
    // The others would wait for this member for ever.
    tasks_[key] = std::move(*earlier);
    carrier_.group().PostFault(absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", error.what())));
  }
}

void Replicas::Add(const Key& key, const talk::Order& order, Work& work) {
  const absl::StatusOr<std::shared_ptr<Team>> team = Team::Join(carrier_, order);
  if (!team.ok()) return;
  absl::StatusOr<Replica> replica = ReceiveReplica(**team, work);
  work.ReleaseCore();
  const auto make = [&](int64_t) { return Job::Join(*team, *std::move(replica), work); };
  const absl::Status status =
      replica.ok() ? jobs_.Create(key, Catalog<Job>::IfTaken::kFail, work, make).status() : replica.status();
  // The leader reports it.
  (*team)->Form(status).IgnoreError();
}

}  // namespace eddy::server
