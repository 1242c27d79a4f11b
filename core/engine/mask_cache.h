// Remembers what was built for each set of cotangents.
#ifndef EDDY_CORE_ENGINE_MASK_CACHE_H_
#define EDDY_CORE_ENGINE_MASK_CACHE_H_

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/supervision.h"

namespace eddy::engine {

// Thread-safe. It keeps the few that were used last. No caller waits for another's build, so two may build the same;
// only the first is kept.
template <typename T>
class MaskCache {
 public:
  using Mask = std::vector<bool>;
  using Entry = std::shared_ptr<const T>;

  // `build` runs under runtime::Supervise, and the entry holds its charge.
  absl::StatusOr<Entry> Get(const Mask& mask, runtime::Context& context,
                            absl::FunctionRef<absl::StatusOr<std::unique_ptr<const T>>()> build) {
    if (const absl::MutexLock lock(mutex_); Entry found = Find(mask)) return found;
    EDDY_ASSIGN_OR_RETURN(auto made, runtime::MakeSupervised(context, build));
    const auto owner = std::make_shared<decltype(made)>(std::move(made));
    const Entry built(owner, owner->value.get());
    // It may take long to destroy, so like the one above it outlives the lock.
    Entry evicted;
    absl::MutexLock lock(mutex_);
    if (Entry found = Find(mask)) return found;
    if (entries_.size() == kCapacity) {
      evicted = std::move(entries_.back().second);
      entries_.pop_back();
    }
    entries_.emplace(entries_.begin(), mask, built);
    return built;
  }

 private:
  static constexpr size_t kCapacity = 16;

  Entry Find(const Mask& mask) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto found = std::ranges::find(entries_, mask, &std::pair<Mask, Entry>::first);
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front().second;
  }

  absl::Mutex mutex_;
  std::vector<std::pair<Mask, Entry>> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace eddy::engine

#endif  // EDDY_CORE_ENGINE_MASK_CACHE_H_
