// Compiles kernels for the host with $EDDY_TOOLCHAIN's Clang, many to a process, and keeps the results under
// $EDDY_EMULATOR_CACHE, which processes may share.
#ifndef EDDY_TESTS_CUDA_EMULATOR_COMPILER_H_
#define EDDY_TESTS_CUDA_EMULATOR_COMPILER_H_

#include "absl/types/span.h"
#include "tests/cuda/emulator/module.h"

namespace eddy::emulator {

// Gives each module an image, whose symbol is a KernelEntry, or a compile error.
void Compile(absl::Span<Module* const> modules);

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_COMPILER_H_
