#include "kernels/cuda/libraries.h"

#include "kernels/library_loader.h"

namespace eddy::kernels::cuda {

absl::StatusOr<Libraries> Libraries::Load(absl::Span<const std::string> folders) {
  Libraries libraries;
  LibraryLoader loader(folders);
#define EDDY_QUOTE(name) #name
#define EDDY_FIND(name) loader.Find(EDDY_QUOTE(name), libraries.name);
  loader.Open("the NVIDIA driver", "libcuda.so.1");
  EDDY_DRIVER_FUNCTIONS(EDDY_FIND)
  loader.Open("NVRTC 13", "libnvrtc.so.13");
  EDDY_NVRTC_FUNCTIONS(EDDY_FIND)
  loader.Open("cuBLASLt 13", "libcublasLt.so.13");
  EDDY_CUBLASLT_FUNCTIONS(EDDY_FIND)
  // Last, since it loads those two by name, and so gets the same ones.
  loader.Open("cuDNN 9", "libcudnn.so.9");
  EDDY_CUDNN_FUNCTIONS(EDDY_FIND)
  libraries.cudnn_library = loader.library();
#undef EDDY_FIND
#undef EDDY_QUOTE
  if (!loader.status().ok()) return loader.status();
  return libraries;
}

}  // namespace eddy::kernels::cuda
