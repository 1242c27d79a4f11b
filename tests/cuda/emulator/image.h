// Loads one kernel out of an x86-64 object file. A linker and dlopen would cost a process for each batch, and more
// mappings than Linux allows; and they would not tell which variables are one kernel's shared memory.
#ifndef EDDY_TESTS_CUDA_EMULATOR_IMAGE_H_
#define EDDY_TESTS_CUDA_EMULATOR_IMAGE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace eddy::emulator {

struct Image {
  // Loads the sections that `symbol` needs. `resolve` gives the address of an undefined symbol, or null.
  static absl::StatusOr<std::unique_ptr<Image>> Load(const std::string& path, std::string_view symbol,
                                                     absl::FunctionRef<void*(const char*)> resolve);
  Image() = default;
  Image(const Image&) = delete;
  ~Image();

  absl::Span<char> mapping;
  absl::Span<char> constants;               // With the code.
  std::vector<absl::Span<char>> variables;  // Those without an initial value. Gaps lie between them.
  const void* symbol = nullptr;
};

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_IMAGE_H_
