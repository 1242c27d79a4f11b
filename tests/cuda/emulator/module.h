// A loaded cubin.
#ifndef EDDY_TESTS_CUDA_EMULATOR_MODULE_H_
#define EDDY_TESTS_CUDA_EMULATOR_MODULE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "tests/cuda/emulator/image.h"
#include "tests/cuda/emulator/program.h"

namespace eddy::emulator {

struct Module {
  Program program;
  bool loaded = true;
  uint64_t runs = 0;

  // Compiling sets one of these two.
  std::unique_ptr<Image> image;
  std::string compile_error;
};

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_MODULE_H_
