// Turns LLVM IR into functions of this process.
#ifndef EDDY_KERNELS_CPU_JIT_LINKER_H_
#define EDDY_KERNELS_CPU_JIT_LINKER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace eddy::kernels::cpu {

// A module in LLVM's text form, which defines the functions f0, f1, ... and holds no text of a user's.
struct Source {
  std::string text;
  // Whether it keeps values in stack slots, and so needs the optimiser. Vector code is written as it is to run.
  bool optimize = false;
};

// The functions of a module, which stay callable while this lives. It may be dropped on any thread.
class Code {
 public:
  virtual ~Code() = default;

  template <typename Function>
  Function Get(size_t index) const {
    return reinterpret_cast<Function>(functions_[index]);
  }

 protected:
  std::vector<void*> functions_;
};

// Compiles for this processor. Used by one thread at a time.
class Linker {
 public:
  static absl::StatusOr<std::unique_ptr<Linker>> Make();
  virtual ~Linker() = default;

  virtual absl::StatusOr<std::unique_ptr<const Code>> Link(const Source& source) = 0;
};

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_JIT_LINKER_H_
