#include "kernels/cuda/libraries.h"

#include <dlfcn.h>

#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace eddy::kernels::cuda {
namespace {

class Loader {
 public:
  explicit Loader(absl::Span<const std::string> folders) : folders_(folders) {}

  // Later calls of Find look in this library.
  void Open(std::string_view description, const std::string& file) {
    std::string path = file;
    for (const std::string& folder : folders_) {
      if (std::error_code ignored; !std::filesystem::exists(std::filesystem::path(folder) / file, ignored)) continue;
      path = std::filesystem::path(folder) / file;
      break;
    }
    description_ = description;
    library_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library_ == nullptr) problems_.push_back(absl::StrCat("cannot load ", description, " (", dlerror(), ")"));
  }

  template <typename Function>
  void Find(const char* name, Function& function) {
    if (library_ == nullptr) return;
    function = reinterpret_cast<Function>(dlsym(library_, name));
    if (function != nullptr) return;
    problems_.push_back(absl::StrCat(description_, " is too old: it has no ", name));
    library_ = nullptr;
  }

  void* library() const { return library_; }

  absl::Status status() const {
    return problems_.empty() ? absl::OkStatus() : absl::FailedPreconditionError(absl::StrJoin(problems_, "; "));
  }

 private:
  const absl::Span<const std::string> folders_;
  std::string_view description_;
  void* library_ = nullptr;
  std::vector<std::string> problems_;
};

}  // namespace

absl::StatusOr<Libraries> Libraries::Load(absl::Span<const std::string> folders) {
  Libraries libraries;
  Loader loader(folders);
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
