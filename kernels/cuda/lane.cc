#include "kernels/cuda/lane.h"

#include "core/ir/error.h"

namespace eddy::kernels::cuda {

Lane::Equipment::Equipment(const Gpu& gpu, CUstream stream, Modules& modules, const Module& copy_bytes)
    : handles(gpu, stream), ring(gpu, stream), graphs(handles, ring, modules, copy_bytes), progress(gpu, stream) {}

Lane::Equipment::~Equipment() {
  if (errors != nullptr) handles.gpu().api.cuMemFreeAsync(DevicePointer(errors), handles.stream());
  if (mailbox != nullptr) handles.gpu().api.cuMemFreeHost(mailbox);
}

absl::Status Lane::Open() {
  if (stream_ == nullptr) EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuStreamCreate, stream_.out(), CU_STREAM_NON_BLOCKING));
  auto made = std::make_unique<Equipment>(gpu_, stream_, modules_, copy_bytes_);
  void* mailbox = nullptr;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuMemHostAlloc, &mailbox, sizeof(Mailbox), CU_MEMHOSTALLOC_DEVICEMAP));
  made->mailbox = static_cast<Mailbox*>(mailbox);
  CUdeviceptr address = 0;
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuMemHostGetDevicePointer, &address, mailbox, 0));
  made->mapped_mailbox = reinterpret_cast<Mailbox*>(address);
  EDDY_RETURN_IF_ERROR(
      EDDY_CUDA(gpu_, cuMemAllocFromPoolAsync, &address, sizeof(code::ErrorWords), gpu_.pool(), stream_));
  made->errors = reinterpret_cast<code::ErrorWords*>(address);
  equipment_ = std::move(made);
  return ClearErrors();
}

absl::StatusOr<Lane::Equipment*> Lane::Enter() {
  EDDY_RETURN_IF_ERROR(gpu_.Enter());
  if (equipment_ == nullptr) EDDY_RETURN_IF_ERROR(Open());
  return equipment_.get();
}

absl::Status Lane::ClearErrors() {
  equipment_->mailbox->has_failed = 0;
  return EDDY_CUDA(gpu_, cuMemsetD8Async, DevicePointer(equipment_->errors), 0xFF, sizeof(code::ErrorWords), stream_);
}

void* Lane::Allocate(int64_t bytes) {
  if (!Enter().ok()) return nullptr;
  if (batch_.commands.empty()) FreeWhatWaits();
  CUdeviceptr address = 0;
  const auto allocate = [&] {
    return EDDY_CUDA(gpu_, cuMemAllocFromPoolAsync, &address, bytes, gpu_.pool(), stream_).ok();
  };
  if (allocate()) return reinterpret_cast<void*>(address);
  // The pool can join what has been freed only once the stream has got that far.
  unreported_ = Synchronize(Tier::kInterpreted);
  return allocate() ? reinterpret_cast<void*>(address) : nullptr;
}

void Lane::Free(void* address, int64_t) {
  absl::MutexLock lock(mutex_);
  has_freed_ = true;
  if (is_lent_) {
    waiting_.push_back(address);
    some_wait_.store(true, std::memory_order_relaxed);
  } else if (gpu_.Enter().ok()) {
    gpu_.api.cuMemFreeAsync(DevicePointer(address), stream_);
  }
}

bool Lane::Clear(void* address, int64_t bytes, bool is_new) {
  // Work that is held back may still read a block that was used.
  if (!is_new && !batch_.commands.empty()) unreported_ = Submit(Tier::kInterpreted);
  return Enter().ok() && EDDY_CUDA(gpu_, cuMemsetD8Async, DevicePointer(address), 0, bytes, stream_).ok();
}

void Lane::FreeWhatWaits() {
  if (!some_wait_.load(std::memory_order_relaxed) || !gpu_.Enter().ok()) return;
  absl::MutexLock lock(mutex_);
  for (const void* address : waiting_) gpu_.api.cuMemFreeAsync(DevicePointer(address), stream_);
  waiting_.clear();
  some_wait_.store(false, std::memory_order_relaxed);
}

void Lane::Trim() {
  absl::MutexLock lock(mutex_);
  if ((!std::exchange(has_freed_, false) && equipment_ == nullptr) || !gpu_.Enter().ok()) return;
  equipment_.reset();
  if (EDDY_CUDA(gpu_, cuStreamSynchronize, stream_).ok()) gpu_.api.cuMemPoolTrimTo(gpu_.pool(), 0);
}

void Lane::Begin() {
  absl::MutexLock lock(mutex_);
  is_lent_ = true;
}

void Lane::End() {
  batch_.Clear();
  unreported_ = absl::OkStatus();
  {
    absl::MutexLock lock(mutex_);
    is_lent_ = false;
  }
  FreeWhatWaits();
}

absl::Status Lane::Submit(Tier tier) {
  const auto submit = [&]() -> absl::Status {
    EDDY_RETURN_IF_ERROR(std::exchange(unreported_, absl::OkStatus()));
    EDDY_ASSIGN_OR_RETURN(Equipment * equipment, Enter());
    EDDY_ASSIGN_OR_RETURN(const bool replayed, equipment->graphs.Replay(batch_, tier));
    return replayed ? absl::OkStatus() : batch_.Issue(equipment->handles);
  };
  const absl::Status status = submit();
  batch_.Clear();
  FreeWhatWaits();
  return status;
}

absl::Status Lane::Synchronize(Tier tier) {
  const absl::Status submitted = Submit(tier);
  if (equipment_ == nullptr) return submitted;
  // This also finds a fatal error, of which a library would only say that it has failed.
  EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuStreamSynchronize, stream_));
  equipment_->ring.Forget();
  equipment_->progress.Forget();
  return submitted;
}

}  // namespace eddy::kernels::cuda
