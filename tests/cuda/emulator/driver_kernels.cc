// The driver's functions for modules and launches.
#include <cuda.h>

#include <algorithm>

#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/compiler.h"
#include "tests/cuda/emulator/grid.h"
#include "tests/cuda/emulator/module.h"
#include "tests/cuda/emulator/stream.h"

namespace eddy::emulator {
namespace {

constexpr size_t kMostParameterBytes = 32764;

// A function's handle is its module's plus this, since a module has only one.
constexpr uintptr_t kFunctionOffset = 8;

// Starting the compiler costs as much as many kernels do, and a module that is loaded is about to be needed.
void CompileAllLoaded() {
  std::map<uintptr_t, Module*> by_age;
  for (const auto& [handle, module] : Handles<Module>::All()) {
    if (module->image == nullptr && module->compile_error.empty()) by_age[handle] = module.get();
  }
  std::vector<Module*> modules;
  for (const auto& [handle, module] : by_age) modules.push_back(module);
  Compile(modules);
}

void RunKernel(Module& module, unsigned blocks, unsigned threads, std::string_view parameters) {
  if (const int64_t injected = CounterCell(kFailNextLaunch).exchange(0)) {
    StickyError() = static_cast<CUresult>(injected);
    return;
  }
  const std::string& name = module.program.name;
  if (!module.loaded) return Fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "kernel ", name, " was unloaded before it ran");
  if (module.image == nullptr) CompileAllLoaded();
  if (module.image == nullptr) {
    return Fault(CUDA_ERROR_INVALID_IMAGE, "kernel ", name, " does not compile:\n", module.compile_error);
  }
  RunGrid(module, blocks, threads, parameters);
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
  EDDY_DRIVER_CALL();
  std::optional<Program> program = ParseCubin(image);
  if (!program) return Reject(CUDA_ERROR_INVALID_IMAGE, "the image is not a cubin of the emulator's");
  if (std::ranges::count(program->options, "--gpu-architecture=sm_90") == 0) {
    return Reject(CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is not for sm_90");
  }
  Handles<Module>::Create(handle).program = *std::move(program);
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule handle) {
  EDDY_DRIVER_CALL();
  const auto module = Handles<Module>::Find(handle);
  if (module == nullptr) return Reject(CUDA_ERROR_INVALID_HANDLE, "no such module");
  module->loaded = false;
  Handles<Module>::Destroy(handle);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  EDDY_DRIVER_CALL();
  const auto module = Handles<Module>::Find(handle);
  if (module == nullptr) return Reject(CUDA_ERROR_INVALID_HANDLE, "no such module");
  if (module->program.name != name) return Reject(CUDA_ERROR_NOT_FOUND, "no extern \"C\" kernel is named ", name);
  *function = reinterpret_cast<CUfunction>(reinterpret_cast<uintptr_t>(handle) + kFunctionOffset);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream,
                        void** separate_parameters, void** extra) {
  EDDY_DRIVER_CALL();
  const auto module =
      Handles<Module>::Find(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(function) - kFunctionOffset));
  if (module == nullptr) return Reject(CUDA_ERROR_INVALID_HANDLE, "no such function, or its module was unloaded");
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024) {
    return Reject(CUDA_ERROR_INVALID_VALUE, module->program.name, " has ", blocks, " blocks of ", threads, " threads");
  }
  if (blocks_y != 1 || blocks_z != 1 || threads_y != 1 || threads_z != 1 || shared_bytes != 0 || separate_parameters) {
    return Reject(CUDA_ERROR_INVALID_VALUE, "y, z, dynamic shared memory and kernelParams are not emulated");
  }
  const char* buffer = nullptr;
  size_t bytes = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const char*>(extra[1]);
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      bytes = *static_cast<const size_t*>(extra[1]);
    } else {
      return Reject(CUDA_ERROR_INVALID_VALUE, "extra has an unknown key");
    }
  }
  if (bytes > kMostParameterBytes || (buffer == nullptr && bytes != 0)) {
    return Reject(CUDA_ERROR_INVALID_VALUE, "the ", bytes, " bytes of parameters are too many, or missing");
  }
  auto run = [=, parameters = std::string(buffer, buffer + bytes)] { RunKernel(*module, blocks, threads, parameters); };
  return Enqueue(stream, {std::move(run), module, kKernelLaunches});
}

}  // extern "C"
}  // namespace eddy::emulator
