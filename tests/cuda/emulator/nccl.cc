// NCCL's all-reduce, between emulators in different processes. They talk through files in a temporary folder.
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "absl/time/clock.h"
#include "kernels/cuda/nccl_api.h"
#include "tests/cuda/emulator/call.h"
#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/stream.h"

namespace eddy::emulator {
namespace {

namespace nccl = kernels::cuda::nccl;

constexpr auto kNcclSystemError = static_cast<nccl::Result>(2), kNcclInvalidUsage = static_cast<nccl::Result>(5);

struct Communicator {
  // What each process gave for its call of this number, or nothing if one never comes.
  std::optional<std::vector<std::string>> Swap(int64_t number, std::string_view own) const {
    const auto path = [&](int of) { return absl::StrCat(folder, "/", number, ".", of); };
    std::ofstream(path(rank) + "~") << own;
    std::filesystem::rename(path(rank) + "~", path(rank));
    std::vector<std::string> all;
    for (const absl::Time deadline = absl::Now() + absl::Seconds(60); std::ssize(all) < size;) {
      if (std::ifstream file(path(static_cast<int>(all.size()))); file) {
        all.push_back((std::ostringstream() << file.rdbuf()).str());
        continue;
      }
      if (absl::Now() > deadline) return std::nullopt;
      absl::SleepFor(absl::Milliseconds(1));
    }
    return all;
  }

  std::string folder;
  int rank, size;
  int64_t calls = 0;
};

template <typename T>
void AllReduce(const Communicator& communicator, int64_t number, const void* from, void* to, size_t count) {
  const size_t bytes = count * sizeof(T);
  if (!CheckRange("ncclAllReduce", from, bytes) || !CheckRange("ncclAllReduce", to, bytes)) return;
  const auto all = communicator.Swap(number, std::string(static_cast<const char*>(from), bytes));
  if (!all.has_value()) return Fault(CUDA_ERROR_LAUNCH_TIMEOUT, "a process has not come to ncclAllReduce");
  std::vector<T> sum(count), term(count);
  for (const std::string& each : *all) {
    if (each.size() != bytes) return Fault(CUDA_ERROR_LAUNCH_FAILED, "the calls of ncclAllReduce are out of step");
    std::memcpy(term.data(), each.data(), bytes);
    for (size_t i = 0; i < count; ++i) sum[i] += term[i];
  }
  std::memcpy(to, sum.data(), bytes);
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(nccl::Result result) {
  return result == kNcclSystemError ? "system error" : "invalid usage";
}

nccl::Result ncclGetUniqueId(nccl::UniqueId* id) {
  const std::string pattern = std::filesystem::temp_directory_path() / "nccl-XXXXXX";
  *id = {};
  pattern.copy(id->bytes, sizeof(id->bytes) - 1);
  return mkdtemp(id->bytes) != nullptr ? nccl::kSuccess : kNcclSystemError;
}

nccl::Result ncclCommInitRank(ncclComm** handle, int size, nccl::UniqueId id, int rank) {
  const Call call(__func__);
  if (call.CheckContext() != CUDA_SUCCESS || rank < 0 || rank >= size) return Reject(kNcclInvalidUsage, "bad rank");
  // As the real one says of two ranks on one GPU.
  if (std::getenv("EDDY_EMULATOR_NO_NCCL") != nullptr) return kNcclInvalidUsage;
  const Communicator& made = Handles<Communicator>::Create(handle) = {id.bytes, rank, size};
  return made.Swap(0, "here").has_value() ? nccl::kSuccess : kNcclSystemError;
}

nccl::Result ncclCommGetAsyncError(ncclComm* handle, nccl::Result* error) {
  const Call call(__func__);
  *error = nccl::kSuccess;
  return Handles<Communicator>::Find(handle) != nullptr ? nccl::kSuccess : Reject(kNcclInvalidUsage, "no communicator");
}

nccl::Result ncclCommAbort(ncclComm* handle) {
  const Call call(__func__);
  return Handles<Communicator>::Destroy(handle) ? nccl::kSuccess : Reject(kNcclInvalidUsage, "no communicator");
}

nccl::Result ncclAllReduce(const void* from, void* to, size_t count, nccl::Type type, nccl::Reduction reduction,
                           ncclComm* handle, CUstream stream) {
  const Call call(__func__);
  const auto communicator = Handles<Communicator>::Find(handle);
  if (call.CheckContext() != CUDA_SUCCESS || communicator == nullptr || reduction != nccl::kSum)
    return Reject(kNcclInvalidUsage, "no context, no communicator, or not a sum");
  const auto reduce = type == nccl::kFloat32   ? AllReduce<float>
                      : type == nccl::kFloat64 ? AllReduce<double>
                      : type == nccl::kInt64   ? AllReduce<uint64_t>
                      : type == nccl::kInt32   ? AllReduce<uint32_t>
                                               : AllReduce<uint8_t>;
  const auto run = [=, number = ++communicator->calls] { reduce(*communicator, number, from, to, count); };
  return Enqueue(stream, {.run = run}) == CUDA_SUCCESS ? nccl::kSuccess : kNcclInvalidUsage;
}

}  // extern "C"
}  // namespace eddy::emulator
