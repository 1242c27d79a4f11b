// Runs a kernel: one block at a time, each thread a fiber, with every access checked.
#ifndef EDDY_TESTS_CUDA_EMULATOR_GRID_H_
#define EDDY_TESTS_CUDA_EMULATOR_GRID_H_

#include <string_view>

#include "tests/cuda/emulator/module.h"

namespace eddy::emulator {

// The module must have its image. The order of blocks and threads changes from one run of it to the next, in the same
// way in every process. Problems are reported with Fault.
void RunGrid(Module& module, unsigned blocks, unsigned threads, std::string_view parameters);

// The function that compiled kernels know by `name`, or null.
void* FindBuiltIn(const char* name);

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_GRID_H_
