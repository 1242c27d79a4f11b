// What the server keeps for one tenant, under leases.
#ifndef EDDY_SERVER_TENANCY_HANDLE_STORE_H_
#define EDDY_SERVER_TENANCY_HANDLE_STORE_H_

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/engine/function.h"
#include "core/engine/split_function.h"
#include "core/ir/error.h"
#include "core/training/weights.h"
#include "server/tenancy/quota.h"

namespace eddy::server {

struct StoredProgram {
  static constexpr std::string_view kKind = "program";
  std::shared_ptr<const engine::Function> function;
  std::string display_name;
};

struct StoredSplit {
  static constexpr std::string_view kKind = "split";
  std::shared_ptr<const engine::SplitFunction> split;
};

struct StoredState {
  static constexpr std::string_view kKind = "saved state";
  std::shared_ptr<const engine::SplitFunction> split;
  std::shared_ptr<const engine::SavedState> state;
};

struct StoredValue {
  static constexpr std::string_view kKind = "value";
  runtime::Value value;
};

struct StoredSnapshot {
  static constexpr std::string_view kKind = "snapshot";
  std::shared_ptr<const training::Weights> weights;
};

// Copies are cheap, and keep what they refer to alive after its handle has gone.
using Stored = std::variant<StoredProgram, StoredSplit, StoredState, StoredValue, StoredSnapshot>;

// Thread-safe. A handle is random. Each use of it renews its lease.
class HandleStore {
 public:
  using Clock = std::chrono::steady_clock;

  HandleStore(Clock::duration lease, Quota& quota, kernels::Account& account)
      : lease_(lease), quota_(quota), account_(account) {}

  absl::StatusOr<std::string> Add(Stored stored);

  template <typename T>
  absl::StatusOr<T> Find(std::string_view handle) {
    std::optional<Stored> stored = Touch(handle);
    if (!stored.has_value()) {
      return Error(Reason::kStaleHandle, "there is no ", T::kKind, " with the handle ", Quoted(handle),
                   ": it was released or used up, its lease ran out, or it never existed");
    }
    if (T* found = std::get_if<T>(&*stored)) return std::move(*found);
    const std::string_view kind = std::visit([](const auto& other) { return other.kKind; }, *stored);
    return Error(Reason::kInvalidInput, "the handle ", Quoted(handle), " names a ", kind, ", not a ", T::kKind);
  }

  // Whether the handle exists.
  bool Renew(std::string_view handle) { return Touch(handle).has_value(); }
  void Release(std::string_view handle);
  // Frees what has not been used or renewed within its lease.
  void Expire(Clock::time_point now);

  struct Listed {
    // Rises with each handle.
    int64_t serial;
    std::string handle;
    StoredProgram program;
  };
  // The first `limit` of the programs whose serial is above `after`.
  std::vector<Listed> ListPrograms(int64_t after, size_t limit);

 private:
  struct Entry {
    Quota::Claim claim;
    Stored stored;
    kernels::Reservation reservation;
    int64_t serial;
    Clock::time_point expiry;
  };
  using Entries = absl::flat_hash_map<std::string, std::unique_ptr<Entry>>;

  std::optional<Stored> Touch(std::string_view handle);

  const Clock::duration lease_;
  Quota& quota_;
  kernels::Account& account_;
  absl::Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  int64_t last_serial_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_TENANCY_HANDLE_STORE_H_
