// The threads that share the tiles of a large kernel.
#ifndef EDDY_KERNELS_CPU_THREAD_POOL_H_
#define EDDY_KERNELS_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace eddy::kernels::cpu {

// Serves one caller at a time, and makes no other wait. Thread-safe and lock-free.
class ThreadPool {
 public:
  // `slot` is below threads(), and no two tasks run in one slot at once.
  using Task = absl::FunctionRef<void(int64_t index, int slot)>;

  // The caller of TryRun counts as one of `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Runs the tasks from 0 to `count`, or none if the pool is busy, and says which.
  bool TryRun(int64_t count, Task task);

 private:
  // A thread starts on the same part of each job, whose data its cache is likely to hold, and then helps the others.
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  static constexpr uint32_t kOpen = uint32_t{1} << 31;

  void Serve(int slot);
  bool Join();
  void Drain(int slot);

  std::vector<Share> shares_;
  const Task* task_ = nullptr;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<uint32_t> job_number_ = 0;
  // The number of workers in the job, and kOpen while more may join. A worker that wakes late is not waited for.
  alignas(64) std::atomic<uint32_t> members_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_THREAD_POOL_H_
