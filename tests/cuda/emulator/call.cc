#include "tests/cuda/emulator/call.h"

#include <cstdio>

namespace eddy::emulator {
namespace {

absl::Mutex& TheLock() {
  static auto& lock = *new absl::Mutex;
  return lock;
}

const char*& CallName() {
  static const char* name = "";
  return name;
}

}  // namespace

Call::Call(const char* name) : lock_(TheLock()) { CallName() = name; }

CUresult Call::CheckContext() const {
  if (!ThePrimaryContext().initialized) return Reject(CUDA_ERROR_NOT_INITIALIZED, "cuInit was not called");
  if (!ContextIsCurrent()) return Reject(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  if (ThePrimaryContext().references == 0) return Reject(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was released");
  return StickyError();
}

void ReportViolation(std::string_view what) {
  Count(kViolations);
  std::fputs(absl::StrCat("emulator: ", CallName(), ": ", what, "\n").c_str(), stderr);
}

CUresult& StickyError() {
  static CUresult error = CUDA_SUCCESS;
  return error;
}

PrimaryContext& ThePrimaryContext() {
  static PrimaryContext context;
  return context;
}

bool& ContextIsCurrent() {
  thread_local bool current = false;
  return current;
}

uintptr_t NextHandle() {
  static uintptr_t last = uintptr_t{0xEDD1} << 48;  // Not an address, so following a handle crashes.
  return last += 16;
}

}  // namespace eddy::emulator
