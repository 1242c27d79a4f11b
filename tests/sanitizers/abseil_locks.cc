// Tells ThreadSanitizer of the order that Abseil's locks give, which it cannot see within the prebuilt library. The
// linker sends the calls of each function here; BUILD lists them.
#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

#define EDDY_WRAP(Result, Name, symbol, ...)                \
  Result Real##Name(__VA_ARGS__) __asm__("__real_" symbol); \
  Result Name(__VA_ARGS__) __asm__("__wrap_" symbol);       \
  Result Name(__VA_ARGS__)
#define EDDY_ABSL(name) "_ZN4absl12lts_20260107" name
#define EDDY_ABSL_CONST(name) "_ZNK4absl12lts_20260107" name

namespace eddy::sanitizers {

using absl::Mutex;
using absl::Notification;
using absl::synchronization_internal::KernelTimeout;

// Readers release a word of their own, which only writers acquire, so a write under a reader's lock is still a race.
void* ReadersOf(Mutex* mutex) { return reinterpret_cast<char*>(mutex) + 1; }
void Locked(Mutex* mutex) {
  __tsan_acquire(mutex);
  __tsan_acquire(ReadersOf(mutex));
}
// The flag that the inline HasBeenNotified loads.
void* FlagOf(Notification* notification) { return reinterpret_cast<char*>(notification) + sizeof(Mutex); }

EDDY_WRAP(void, Lock, EDDY_ABSL("5Mutex4lockEv"), Mutex* mutex) {
  RealLock(mutex);
  Locked(mutex);
}

EDDY_WRAP(void, Unlock, EDDY_ABSL("5Mutex6unlockEv"), Mutex* mutex) {
  __tsan_release(mutex);
  RealUnlock(mutex);
}

EDDY_WRAP(void, LockShared, EDDY_ABSL("5Mutex11lock_sharedEv"), Mutex* mutex) {
  RealLockShared(mutex);
  __tsan_acquire(mutex);
}

EDDY_WRAP(void, UnlockShared, EDDY_ABSL("5Mutex13unlock_sharedEv"), Mutex* mutex) {
  __tsan_release(ReadersOf(mutex));
  RealUnlockShared(mutex);
}

EDDY_WRAP(bool, Wait, EDDY_ABSL("7CondVar10WaitCommonEPNS0_5MutexENS0_24synchronization_internal13KernelTimeoutE"),
          absl::CondVar* variable, Mutex* mutex, KernelTimeout timeout) {
  __tsan_release(mutex);
  const bool timed_out = RealWait(variable, mutex, timeout);
  Locked(mutex);
  return timed_out;
}

EDDY_WRAP(void, Notify, EDDY_ABSL("12Notification6NotifyEv"), Notification* notification) {
  __tsan_release(FlagOf(notification));
  RealNotify(notification);
}

EDDY_WRAP(void, Await, EDDY_ABSL_CONST("12Notification19WaitForNotificationEv"), Notification* notification) {
  RealAwait(notification);
  __tsan_acquire(FlagOf(notification));
}

EDDY_WRAP(bool, AwaitFor, EDDY_ABSL_CONST("12Notification30WaitForNotificationWithTimeoutENS0_8DurationE"),
          Notification* notification, absl::Duration timeout) {
  const bool notified = RealAwaitFor(notification, timeout);
  if (notified) __tsan_acquire(FlagOf(notification));
  return notified;
}

}  // namespace eddy::sanitizers

extern "C" const char* __tsan_default_options() { return "halt_on_error=1"; }

// These libraries order their own calls of malloc and memcpy with atomics that it cannot see either.
extern "C" const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libprotobuf.so\n"
         "called_from_lib:libabsl_raw_hash_set.so\n"
         "called_from_lib:libabsl_status.so\n"
         "called_from_lib:libabsl_cord.so\n"
         "called_from_lib:libabsl_synchronization.so\n";
}
