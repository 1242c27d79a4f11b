// NVRTC's functions. They only pack the program; it is compiled when it first has to run.
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/program.h"

namespace eddy::emulator {
namespace {

struct Compilation {
  Program program;
  std::string log;
  std::string cubin;
};

void SaveSource(const Compilation& compilation) {
  const char* folder = std::getenv("EDDY_EMULATOR_SOURCES");
  if (folder == nullptr || *folder == '\0') return;
  const std::string path = absl::StrCat(folder, "/", Digest(compilation.cubin), ".json");
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) return;
  std::filesystem::create_directories(folder, ignored);
  const std::string draft = absl::StrCat(path, ".", getpid());
  PCHECK(std::ofstream(draft) << ToJson(compilation.program) << std::flush) << "emulator: cannot write " << draft;
  PCHECK(std::rename(draft.c_str(), path.c_str()) == 0);
}

template <typename Use>
nvrtcResult WithCompilation(const char* name, nvrtcProgram handle, Use use) {
  const Call call(name);
  const auto compilation = Handles<Compilation>::Find(handle);
  if (compilation == nullptr) return Reject(NVRTC_ERROR_INVALID_PROGRAM, "no such program");
  use(*compilation);
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" {

// No real NVRTC has this version, so a cache that is keyed by it never mixes the two kinds of cubin.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 999;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return "NVRTC_SUCCESS";
  if (result == NVRTC_ERROR_INVALID_INPUT) return "NVRTC_ERROR_INVALID_INPUT";
  if (result == NVRTC_ERROR_INVALID_PROGRAM) return "NVRTC_ERROR_INVALID_PROGRAM";
  if (result == NVRTC_ERROR_INVALID_OPTION) return "NVRTC_ERROR_INVALID_OPTION";
  return "NVRTC_ERROR unknown";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* handle, const char* source, const char* /*name*/, int header_count,
                               const char* const* headers, const char* const* names) {
  const Call call(__func__);
  if (source == nullptr || header_count < 0 || (header_count > 0 && (headers == nullptr || names == nullptr))) {
    return Reject(NVRTC_ERROR_INVALID_INPUT, "the source or the headers are missing");
  }
  Program& program = Handles<Compilation>::Create(handle).program;
  program.source = source;
  for (int i = 0; i < header_count; ++i) program.headers.emplace(names[i], headers[i]);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* handle) {
  return WithCompilation(__func__, *handle,
                         [&](Compilation&) { Handles<Compilation>::Destroy(std::exchange(*handle, nullptr)); });
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int option_count, const char* const* options) {
  const Call call(__func__);
  const auto compilation = Handles<Compilation>::Find(handle);
  if (compilation == nullptr) return Reject(NVRTC_ERROR_INVALID_PROGRAM, "no such program");
  compilation->program.options.assign(options, options + option_count);
  for (const std::string& option : compilation->program.options) {
    if (absl::StartsWith(option, "--gpu-architecture=sm_") || option == "--std=c++20" || option == "--fmad=false") {
      continue;
    }
    compilation->log = absl::StrCat("the option ", option, " is not emulated");
    return Reject(NVRTC_ERROR_INVALID_OPTION, compilation->log);
  }
  compilation->cubin = MakeCubin(compilation->program);
  SaveSource(*compilation);
  Count(kNvrtcCompilations);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram handle, size_t* size) {
  return WithCompilation(__func__, handle, [&](Compilation& c) { *size = c.log.size() + 1; });
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram handle, char* log) {
  return WithCompilation(__func__, handle, [&](Compilation& c) { std::memcpy(log, c.log.c_str(), c.log.size() + 1); });
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram handle, size_t* size) {
  return WithCompilation(__func__, handle, [&](Compilation& c) { *size = c.cubin.size(); });
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram handle, char* cubin) {
  return WithCompilation(__func__, handle, [&](Compilation& c) { std::ranges::copy(c.cubin, cubin); });
}

}  // extern "C"
}  // namespace eddy::emulator
