// Finds the functions of libraries that are loaded at run time.
#ifndef EDDY_KERNELS_LIBRARY_LOADER_H_
#define EDDY_KERNELS_LIBRARY_LOADER_H_

#include <dlfcn.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"

namespace eddy::kernels {

// It looks in the folders, which must outlive it, and then where the system does. Nothing is ever unloaded.
class LibraryLoader {
 public:
  explicit LibraryLoader(absl::Span<const std::string> folders) : folders_(folders) {}

  // Later calls of Find look in this library.
  void Open(std::string_view description, const std::string& file, int scope = RTLD_LOCAL) {
    std::string path = file;
    for (const std::string& folder : folders_) {
      if (std::error_code ignored; !std::filesystem::exists(std::filesystem::path(folder) / file, ignored)) continue;
      path = std::filesystem::path(folder) / file;
      break;
    }
    description_ = description;
    library_ = dlopen(path.c_str(), RTLD_NOW | scope);
    if (library_ == nullptr) problems_.push_back(absl::StrCat("cannot load ", description, " (", dlerror(), ")"));
  }

  template <typename Pointer>
  void Find(const char* name, Pointer& pointer) {
    if (library_ == nullptr) return;
    pointer = reinterpret_cast<Pointer>(dlsym(library_, name));
    if (pointer != nullptr) return;
    problems_.push_back(absl::StrCat(description_, " is too old: it has no ", name));
    library_ = nullptr;
  }

  void* library() const { return library_; }

  // It names all that is missing.
  absl::Status status() const {
    return problems_.empty() ? absl::OkStatus() : absl::FailedPreconditionError(absl::StrJoin(problems_, "; "));
  }

 private:
  const absl::Span<const std::string> folders_;
  std::string_view description_;
  void* library_ = nullptr;
  std::vector<std::string> problems_;
};

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_LIBRARY_LOADER_H_
