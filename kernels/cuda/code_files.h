// The files of code/, which the build puts into the program.
#ifndef EDDY_KERNELS_CUDA_CODE_FILES_H_
#define EDDY_KERNELS_CUDA_CODE_FILES_H_

#include "absl/types/span.h"

namespace eddy::kernels::cuda {

struct CodeFile {
  const char* name;
  const char* text;
};
absl::Span<const CodeFile> CodeFiles();

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_CODE_FILES_H_
