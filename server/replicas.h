// The jobs of a member that follows its group's leader.
#ifndef EDDY_SERVER_REPLICAS_H_
#define EDDY_SERVER_REPLICAS_H_

#include <atomic>
#include <future>
#include <map>

#include "server/jobs/job.h"

namespace eddy::server {

// For as long as it lives, it adds jobs to the catalog and deletes them as the leader orders. All that it is given must
// outlive it.
class Replicas {
 public:
  Replicas(Carrier& carrier, Catalog<Job>& jobs, Resources& resources);
  ~Replicas();

 private:
  void Hear(const talk::Order& order);
  void Add(const Key& key, const talk::Order& order, Work& work);

  Carrier& carrier_;
  Catalog<Job>& jobs_;
  Resources& resources_;
  std::atomic<bool> is_closing_ = false;
  // The latest order for each name that is being worked on. Each has a thread, since a program may be slow to load.
  std::map<Key, std::future<void>> tasks_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_REPLICAS_H_
