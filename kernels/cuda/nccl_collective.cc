#include "kernels/cuda/nccl_collective.h"

#include <algorithm>
#include <future>
#include <thread>

#include "core/ir/error.h"
#include "kernels/cuda/nccl_api.h"
#include "kernels/library_loader.h"

namespace eddy::kernels::cuda {
namespace {

nccl::Type NcclTypeOf(ir::DType dtype) {
  switch (dtype) {
    case ir::DType::kF32:
      return nccl::kFloat32;
    case ir::DType::kF64:
      return nccl::kFloat64;
    case ir::DType::kI64:
      return nccl::kInt64;
    case ir::DType::kI32:
      return nccl::kInt32;
    case ir::DType::kI8:
      return nccl::kInt8;
    default:
      return nccl::kUint8;
  }
}

class NcclCollective final : public Collective {
 public:
  NcclCollective(const Gpu& gpu, const nccl::Api& api) : gpu_(gpu), api_(api), stream_(gpu.api.cuStreamDestroy) {}
  ~NcclCollective() override {
    // Unlike ncclCommDestroy, this waits for no other process.
    if (gpu_.Enter().ok() && !is_stuck_ && communicator_ != nullptr) api_.ncclCommAbort(communicator_);
  }

  absl::StatusOr<std::string> NewInvitation() override {
    nccl::UniqueId id = {};
    EDDY_RETURN_IF_ERROR(Check(api_, api_.ncclGetUniqueId(&id), "ncclGetUniqueId"));
    return std::string(id.bytes, sizeof(id.bytes));
  }

  absl::Status Join(std::string_view invitation, int rank, int size, Patience patience) override {
    nccl::UniqueId id = {};
    invitation.copy(id.bytes, sizeof(id.bytes));
    EDDY_RETURN_IF_ERROR(gpu_.Enter());
    EDDY_RETURN_IF_ERROR(EDDY_CUDA(gpu_, cuStreamCreate, stream_.out(), CU_STREAM_NON_BLOCKING));
    const auto made = std::make_shared<ncclComm*>();
    EDDY_RETURN_IF_ERROR(Aside(patience, [api = api_, made, id, rank, size] {
      return Check(api, api.ncclCommInitRank(made.get(), size, id, rank), "ncclCommInitRank");
    }));
    communicator_ = *made;
    return absl::OkStatus();
  }

  absl::Status Sum(absl::Span<const Tensor> vectors, Patience patience) override {
    struct Vector {
      char* address;
      size_t count;
      nccl::Type type;
    };
    std::vector<Vector> all;
    for (const Tensor& each : vectors) {
      all.push_back({static_cast<char*>(each.buffer.address()) + each.offset * ir::ByteWidth(each.dtype),
                     static_cast<size_t>(each.size()), NcclTypeOf(each.dtype)});
    }
    EDDY_RETURN_IF_ERROR(Aside(patience, [api = api_, all, communicator = communicator_, stream = CUstream{stream_}] {
      for (const auto& [address, count, type] : all) {
        EDDY_RETURN_IF_ERROR(Check(
            api, api.ncclAllReduce(address, address, count, type, nccl::kSum, communicator, stream), "ncclAllReduce"));
      }
      return absl::OkStatus();
    }));
    const absl::Status status = AwaitStream(patience);
    // Its kernels would wait for a lost process for ever.
    if (!status.ok()) api_.ncclCommAbort(std::exchange(communicator_, nullptr));
    return status;
  }

 private:
  static absl::Status Check(const nccl::Api& api, nccl::Result result, std::string_view call) {
    if (result == nccl::kSuccess || result == nccl::kInProgress) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat(call, " failed: ", api.ncclGetErrorString(result)));
  }

  // NCCL connects to the other processes within its calls, and nothing can end such a call. So they are made on a
  // thread that can be left behind.
  absl::Status Aside(Patience patience, std::function<absl::Status()> calls) {
    std::packaged_task<absl::Status()> task([&gpu = gpu_, calls = std::move(calls)] {
      EDDY_RETURN_IF_ERROR(gpu.Enter());
      return calls();
    });
    std::future<absl::Status> result = task.get_future();
    try {
      std::thread(std::move(task)).detach();
    } catch (const std::system_error& error) {
      return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread for NCCL: ", error.what()));
    }
    while (result.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      const absl::Status status = patience();
      is_stuck_ = !status.ok();
      EDDY_RETURN_IF_ERROR(status);
    }
    return result.get();
  }

  absl::Status AwaitStream(Patience patience) {
    EDDY_RETURN_IF_ERROR(gpu_.Enter());
    for (;; std::this_thread::yield()) {
      if (const CUresult result = gpu_.api.cuStreamQuery(stream_); result != CUDA_ERROR_NOT_READY)
        return gpu_.Check(result, "cuStreamQuery");
      nccl::Result error = nccl::kSuccess;
      EDDY_RETURN_IF_ERROR(Check(api_, api_.ncclCommGetAsyncError(communicator_, &error), "ncclCommGetAsyncError"));
      EDDY_RETURN_IF_ERROR(Check(api_, error, "ncclAllReduce"));
      EDDY_RETURN_IF_ERROR(patience());
    }
  }

  const Gpu& gpu_;
  const nccl::Api api_;
  Owned<CUstream> stream_;
  ncclComm* communicator_ = nullptr;
  // A call has been left behind, and no other may be made beside it.
  bool is_stuck_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Collective>> NewNcclCollective(const Gpu& gpu, absl::Span<const std::string> folders) {
  nccl::Api api = {};
  LibraryLoader loader(folders);
  loader.Open("NCCL", "libnccl.so.2");
#define EDDY_FIND(name) loader.Find(#name, api.name);
  EDDY_NCCL_FUNCTIONS(EDDY_FIND)
#undef EDDY_FIND
  EDDY_RETURN_IF_ERROR(loader.status());
  return std::make_unique<NcclCollective>(gpu, api);
}

}  // namespace eddy::kernels::cuda
