#include "tests/cuda/emulator/fiber.h"

#include <sys/mman.h>

#include <cstdint>

#include "absl/log/check.h"

namespace eddy::emulator {

char* NewStack() {
  constexpr size_t kGuardBytes = 4096;
  void* start = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  PCHECK(start != MAP_FAILED && mprotect(start, kGuardBytes, PROT_NONE) == 0) << "emulator: cannot map a stack";
  return static_cast<char*>(start) + kGuardBytes;
}

// From the top: a null return address for `start`, `start` itself, and room for the six saved registers. The tops of
// stacks are staggered, or they would all compete for the same few cache lines.
void* NewContext(char* stack, void (*start)()) {
  const size_t stagger = reinterpret_cast<uintptr_t>(stack) / 4096 % 61 * 64;
  void** top = reinterpret_cast<void**>(stack + kStackBytes - stagger);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(start);
  return top - 8;
}

__attribute__((naked, noinline)) void SwitchContext(void** /*from*/, void* /*to*/) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

}  // namespace eddy::emulator
