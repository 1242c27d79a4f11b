// Open MPI, loaded at run time, so that a server that is in no group does without it.
#ifndef EDDY_SERVER_GROUP_MPI_LIBRARY_H_
#define EDDY_SERVER_GROUP_MPI_LIBRARY_H_

#include <mpi.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "core/ir/dtype.h"

// clang-format off
#define EDDY_MPI_FUNCTIONS(X)                                                                                       \
  X(MPI_Init_thread) X(MPI_Finalize) X(MPI_Error_string) X(MPI_Comm_set_errhandler) X(MPI_Comm_rank)                \
  X(MPI_Comm_size) X(MPI_Comm_idup) X(MPI_Comm_free) X(MPI_Comm_group) X(MPI_Group_size)                            \
  X(MPI_Group_translate_ranks) X(MPI_Group_free) X(MPI_Iallgather) X(MPI_Iallgatherv) X(MPI_Iallreduce)             \
  X(MPI_Ibcast) X(MPI_Testsome)
// clang-format on

namespace eddy::server {

// One to a process. No call blocks within MPI: each is started, and then polled. So threads can share the library, a
// wait takes next to no core, and a fault ends them all. After a fault MPI is never called again, which also makes it
// safe to free the buffers of what was under way.
//
// Thread-safe.
class MpiLibrary {
 public:
  struct Api {
    MPI_Datatype TypeOf(ir::DType dtype) const;

#define EDDY_MEMBER(name) decltype(&::name) name = nullptr;
    EDDY_MPI_FUNCTIONS(EDDY_MEMBER)
#undef EDDY_MEMBER
    // Null where Open MPI was built without fault tolerance.
    int (*get_failed)(MPI_Comm, MPI_Group*) = nullptr;
    MPI_Comm world;
    MPI_Errhandler errors_return;
    MPI_Op sum;
    MPI_Datatype i8, u8, i32, i64, f32, f64;
  };

  struct Wait {
    // For when all members are known to be at it: bytes move only while it is polled.
    bool is_busy = false;
    // A long wait with no limit leaves the polling to those that have one, of which there must always be some.
    absl::Duration patience = absl::InfiniteDuration();
  };

  // It waits for all the processes that the launcher has started. Only its thread may call Finish.
  static absl::StatusOr<std::unique_ptr<MpiLibrary>> Start(absl::Span<const std::string> folders);
  void Finish();

  int rank() const { return rank_; }
  int size() const { return size_; }
  MPI_Comm world() const { return api_.world; }
  // Before other threads use it.
  void set_hosts(std::vector<std::string> hosts) { hosts_ = std::move(hosts); }
  // As "member 1 (on node7)".
  std::string NameOf(int rank) const;

  // Every error of these two is the fault.
  absl::Status Call(absl::FunctionRef<int(const Api&)> call);
  absl::Status Await(MPI_Request request, Wait wait);

  absl::Status fault() const;
  // Returns the fault, which this is only if it is the first.
  absl::Status Break(std::string_view cause);

 private:
  struct Waiter {
    absl::CondVar wake;
    bool is_done = false;
  };

  absl::Status Poll(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Check(int code) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckNoneLost() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status SetFault(std::string_view cause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Api api_;
  int rank_ = 0, size_ = 1;
  std::vector<std::string> hosts_;
  mutable absl::Mutex mutex_;
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> has_fault_ = false;
  // Each waiter's request is at its position.
  std::vector<Waiter*> waiters_ ABSL_GUARDED_BY(mutex_);
  std::vector<MPI_Request> requests_ ABSL_GUARDED_BY(mutex_);
  absl::Time last_poll_ ABSL_GUARDED_BY(mutex_), next_count_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_GROUP_MPI_LIBRARY_H_
