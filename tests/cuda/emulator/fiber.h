// Stacks, and switches between them that make no system call.
#ifndef EDDY_TESTS_CUDA_EMULATOR_FIBER_H_
#define EDDY_TESTS_CUDA_EMULATOR_FIBER_H_

#include <cstddef>

namespace eddy::emulator {

inline constexpr size_t kStackBytes = 512 << 10;  // As much local memory as a thread has on a GPU.

// The lowest address of a stack with a guard page below it. It is never freed.
char* NewStack();

// A context that runs `start`, which must not return.
void* NewContext(char* stack, void (*start)());

// Saves the running context in `from`, and continues `to`.
void SwitchContext(void** from, void* to);

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_FIBER_H_
