// What every entry point starts with: the one lock, the context, the sticky error, rejections and handles.
//
// A C API has nowhere to keep state but in statics. Those of this folder are never destroyed, and are touched only
// while a Call is alive. Deferred work also runs inside a Call, that of whoever waits for it.
#ifndef EDDY_TESTS_CUDA_EMULATOR_CALL_H_
#define EDDY_TESTS_CUDA_EMULATOR_CALL_H_

#include <cuda.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "tests/cuda/emulator/counters.h"

namespace eddy::emulator {

class Call {
 public:
  explicit Call(const char* name);

  // What a call that needs a context must return, unless it is CUDA_SUCCESS.
  CUresult CheckContext() const;

 private:
  absl::MutexLock lock_;
};

// Starts a function of the driver that needs a current context.
#define EDDY_DRIVER_CALL()                     \
  const ::eddy::emulator::Call call(__func__); \
  if (const CUresult error = call.CheckContext()) return error

void ReportViolation(std::string_view what);

// Reports a mistake of the caller's, and returns `status`.
template <typename Status, typename... Words>
Status Reject(Status status, const Words&... words) {
  ReportViolation(absl::StrCat(words...));
  return status;
}

// Once there is one, no more work runs, and every call that needs a context fails with it.
CUresult& StickyError();

// Reports a mistake that deferred work ran into.
template <typename... Words>
void Fault(CUresult error, const Words&... words) {
  if (StickyError() == CUDA_SUCCESS) StickyError() = Reject(error, words...);
}

struct PrimaryContext {
  bool initialized = false;
  int references = 0;
};
PrimaryContext& ThePrimaryContext();
bool& ContextIsCurrent();  // On this thread.

uintptr_t NextHandle();

// The live objects of one type. No handle is ever given out twice, so a stale one is always noticed.
template <typename T>
class Handles {
 public:
  template <typename Handle>
  static T& Create(Handle* handle) {
    const uintptr_t number = NextHandle();
    *handle = reinterpret_cast<Handle>(number);
    return *(All()[number] = std::make_shared<T>());
  }

  static std::shared_ptr<T> Find(const void* handle) {
    const auto found = All().find(reinterpret_cast<uintptr_t>(handle));
    return found == All().end() ? nullptr : found->second;
  }

  static bool Destroy(const void* handle) { return All().erase(reinterpret_cast<uintptr_t>(handle)) != 0; }

  static absl::flat_hash_map<uintptr_t, std::shared_ptr<T>>& All() {
    static auto& all = *new absl::flat_hash_map<uintptr_t, std::shared_ptr<T>>;
    return all;
  }
};

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_CALL_H_
