// Compiles in the background, and remembers what it has compiled.
#ifndef EDDY_KERNELS_CPU_JIT_COMPILER_H_
#define EDDY_KERNELS_CPU_JIT_COMPILER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "kernels/cpu/jit/linker.h"
#include "kernels/device.h"

namespace eddy::kernels::cpu {

// Thread-safe.
class Compilation {
 public:
  Compilation(Source source, Reservation reservation)
      : source_(std::move(source)), reservation_(std::move(reservation)) {}

  // Null while it is not done, unless the tier waits. One that failed stays null, and fails only a run that waits.
  absl::StatusOr<const Code*> Find(Tier tier, RunControl& control) const;

 private:
  friend class Compiler;

  const Source source_;
  const Reservation reservation_;
  mutable std::atomic<bool> is_awaited_ = false;
  absl::Notification done_;
  absl::StatusOr<std::unique_ptr<const Code>> code_;
};

// Thread-safe. It has one thread, which starts LLVM on the first request.
class Compiler {
 public:
  // The cache holds at most `cache_bytes` of sources and code. What has left it lives on for as long as it is held, but
  // not longer than this. All that lives may take a few times as much.
  explicit Compiler(int64_t cache_bytes)
      : cache_bytes_(cache_bytes), account_(4 * cache_bytes), worker_([this] { Work(); }) {}
  ~Compiler();

  // LLVM cannot be interrupted, so this is what bounds the time and the memory of one compilation.
  static constexpr size_t kLongestSource = size_t{1} << 20;

  // Null if the source is too long, or too much is held. A request that is dropped before its turn is not compiled, and
  // one that a run waits for goes before the others.
  std::shared_ptr<const Compilation> Request(Source source);

  // For what is kept only in order to run compiled code.
  Account& account() { return account_; }

 private:
  using Entry = std::shared_ptr<Compilation>;

  void Work();
  // Null once the compiler is closing.
  Entry Next();
  void Remember(const Entry& entry);

  const int64_t cache_bytes_;
  Account account_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Entry> queue_ ABSL_GUARDED_BY(mutex_);
  // The one that was asked for last comes first.
  std::list<Entry> cache_ ABSL_GUARDED_BY(mutex_);
  int64_t cached_ ABSL_GUARDED_BY(mutex_) = 0;
  // By text, all in the queue and the cache, with their places in the latter.
  absl::flat_hash_map<std::string_view, std::pair<std::weak_ptr<Compilation>, std::list<Entry>::iterator>> known_
      ABSL_GUARDED_BY(mutex_);
  std::thread worker_;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_JIT_COMPILER_H_
