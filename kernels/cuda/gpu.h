// One GPU, and what its errors mean.
#ifndef EDDY_KERNELS_CUDA_GPU_H_
#define EDDY_KERNELS_CUDA_GPU_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/base/call_once.h"
#include "absl/status/statusor.h"
#include "kernels/cuda/libraries.h"

namespace eddy::kernels::cuda {

// Thread-safe.
class Gpu {
 public:
  // Is called once, on any thread, when an error has ruined the GPU for the rest of the process's life.
  using FatalHandler = std::function<void(const absl::Status&)>;

  // If it `wraps`, the ordinal is taken modulo the number of GPUs.
  static absl::StatusOr<std::unique_ptr<Gpu>> Open(const Libraries& libraries, int ordinal, bool wraps);
  ~Gpu();

  // Before other threads use it.
  void set_fatal_handler(FatalHandler on_fatal) { on_fatal_ = std::move(on_fatal); }

  const Libraries api;

  int ordinal() const { return ordinal_; }
  const std::string& name() const { return name_; }
  // As 90 for sm_90.
  int architecture() const { return architecture_; }
  // What was free when it was opened.
  int64_t free_bytes() const { return free_bytes_; }
  // It keeps what is freed until it is trimmed.
  CUmemoryPool pool() const { return pool_; }

  // A thread does this before it calls any of the libraries.
  absl::Status Enter() const { return Check(api.cuCtxSetCurrent(context_), "cuCtxSetCurrent"); }

  // Lack of memory is RESOURCE_EXHAUSTED, a fatal error is UNAVAILABLE, and what a library has no code for is
  // UNIMPLEMENTED.
  absl::Status Check(CUresult result, std::string_view call) const {
    return result == CUDA_SUCCESS ? absl::OkStatus() : Failure(result, call);
  }
  absl::Status Check(cublasStatus_t result, std::string_view call) const;
  absl::Status Check(cudnnStatus_t result, std::string_view call) const;

 private:
  explicit Gpu(const Libraries& libraries) : api(libraries) {}

  absl::Status Choose(int ordinal, bool wraps);
  absl::Status Start();
  absl::Status Failure(CUresult result, std::string_view call) const;

  CUdevice device_ = 0;
  int ordinal_ = 0;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  std::string name_;
  int architecture_ = 0;
  int64_t free_bytes_ = 0;
  FatalHandler on_fatal_;
  mutable absl::once_flag died_;
};

// Calls a function of the libraries, and gives its result as a status.
#define EDDY_CUDA(gpu, function, ...) (gpu).Check((gpu).api.function(__VA_ARGS__), #function)

// Owns a library's handle or descriptor.
template <typename Handle>
class Owned {
 public:
  template <typename Destroy>
  explicit Owned(Destroy destroy) : destroy_(destroy) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { Reset(); }

  void Reset() {
    if (handle_ != nullptr) destroy_(std::exchange(handle_, nullptr));
  }
  operator Handle() const { return handle_; }  // NOLINT(google-explicit-constructor)
  // For the function that creates it.
  Handle* out() {
    Reset();
    return &handle_;
  }

 private:
  Handle handle_ = nullptr;
  std::function<void(Handle)> destroy_;
};

inline CUdeviceptr DevicePointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace eddy::kernels::cuda

#endif  // EDDY_KERNELS_CUDA_GPU_H_
