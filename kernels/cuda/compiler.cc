#include "kernels/cuda/compiler.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "core/ir/error.h"
#include "kernels/cuda/code_files.h"

namespace eddy::kernels::cuda {
namespace {

constexpr int64_t kCacheBytes = int64_t{512} << 20;

}  // namespace

// Without --fmad=false, an op would round differently in a fused group than alone.
Compiler::Compiler(const Libraries& api, int architecture, const std::filesystem::path& cache_folder)
    : api_(api),
      options_{absl::StrCat("--gpu-architecture=sm_", architecture), "--std=c++20", "--fmad=false"},
      cache_(cache_folder, kCacheBytes) {
  int major = 0, minor = 0;
  api.nvrtcVersion(&major, &minor);
  std::string setting = absl::StrCat(major, ".", minor, " ", absl::StrJoin(options_, " "));
  for (const CodeFile& file : CodeFiles()) absl::StrAppend(&setting, "\n", file.name, "\n", file.text);
  setting_ = Digest(setting);
}

absl::StatusOr<std::string> Compiler::Compile(const std::string& source) {
  const std::string recipe = setting_ + source;
  if (std::optional<std::string> cubin = cache_.Find(recipe)) return *std::move(cubin);
  EDDY_ASSIGN_OR_RETURN(std::string cubin, RunNvrtc(source));
  cache_.Add(recipe, cubin);
  return cubin;
}

absl::StatusOr<std::string> Compiler::RunNvrtc(const std::string& source) const {
  std::vector<const char*> names, texts, options;
  for (const CodeFile& file : CodeFiles()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  for (const std::string& option : options_) options.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  const absl::Cleanup destroy = [&] {
    if (program != nullptr) api_.nvrtcDestroyProgram(&program);
  };
  const auto check = [&](nvrtcResult result) {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    std::string log;
    if (size_t size = 0; program != nullptr && api_.nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS) {
      log.resize(size);
      api_.nvrtcGetProgramLog(program, log.data());
    }
    return absl::InternalError(absl::StrCat("NVRTC gave ", api_.nvrtcGetErrorString(result), ": ", log.c_str()));
  };
  EDDY_RETURN_IF_ERROR(check(api_.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                                     static_cast<int>(names.size()), texts.data(), names.data())));
  EDDY_RETURN_IF_ERROR(check(api_.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data())));
  size_t size = 0;
  EDDY_RETURN_IF_ERROR(check(api_.nvrtcGetCUBINSize(program, &size)));
  std::string cubin(size, '\0');
  EDDY_RETURN_IF_ERROR(check(api_.nvrtcGetCUBIN(program, cubin.data())));
  return cubin;
}

}  // namespace eddy::kernels::cuda
