#include "server/group/mpi_library.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "core/ir/error.h"
#include "kernels/library_loader.h"

namespace eddy::server {
namespace {

// Where the library of the Open MPI that has launched this process would be. Not every launcher has its children look
// there.
std::string LaunchersFolder() {
  std::error_code error;
  const std::filesystem::path parent = std::filesystem::read_symlink(absl::StrCat("/proc/", getppid(), "/exe"), error);
  return error ? "" : parent.parent_path().parent_path() / "lib";
}

absl::StatusOr<MpiLibrary::Api> LoadMpi(std::vector<std::string> folders) {
  if (std::string folder = LaunchersFolder(); !folder.empty()) folders.push_back(std::move(folder));
  MpiLibrary::Api api;
  kernels::LibraryLoader loader(folders);
  // Its plug-ins look for its symbols among the process's.
  loader.Open("Open MPI", "libmpi.so.40", RTLD_GLOBAL);
#define EDDY_FIND(name) loader.Find(#name, api.name);
  EDDY_MPI_FUNCTIONS(EDDY_FIND)
#undef EDDY_FIND
  // In mpi.h the handles are the addresses of these.
  loader.Find("ompi_mpi_comm_world", api.world);
  loader.Find("ompi_mpi_errors_return", api.errors_return);
  loader.Find("ompi_mpi_op_sum", api.sum);
  loader.Find("ompi_mpi_int8_t", api.i8);
  loader.Find("ompi_mpi_uint8_t", api.u8);
  loader.Find("ompi_mpi_int32_t", api.i32);
  loader.Find("ompi_mpi_int64_t", api.i64);
  loader.Find("ompi_mpi_float", api.f32);
  loader.Find("ompi_mpi_double", api.f64);
  EDDY_RETURN_IF_ERROR(loader.status());
  loader.Find("MPIX_Comm_get_failed", api.get_failed);
  return api;
}

}  // namespace

MPI_Datatype MpiLibrary::Api::TypeOf(ir::DType dtype) const {
  using enum ir::DType;
  return dtype == kF32 ? f32 : dtype == kF64 ? f64 : dtype == kI64 ? i64 : dtype == kI32 ? i32 : dtype == kI8 ? i8 : u8;
}

absl::StatusOr<std::unique_ptr<MpiLibrary>> MpiLibrary::Start(absl::Span<const std::string> folders) {
  auto mpi = std::make_unique<MpiLibrary>();
  EDDY_ASSIGN_OR_RETURN(mpi->api_, LoadMpi({folders.begin(), folders.end()}));
  int level = MPI_THREAD_SINGLE;
  if (mpi->api_.MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level) != MPI_SUCCESS)
    return absl::FailedPreconditionError("Open MPI does not start");
  if (level < MPI_THREAD_SERIALIZED) return absl::FailedPreconditionError("this Open MPI cannot be used from threads");
  EDDY_RETURN_IF_ERROR(
      mpi->Call([](const Api& api) { return api.MPI_Comm_set_errhandler(api.world, api.errors_return); }));
  EDDY_RETURN_IF_ERROR(mpi->Call([&](const Api& api) { return api.MPI_Comm_rank(api.world, &mpi->rank_); }));
  EDDY_RETURN_IF_ERROR(mpi->Call([&](const Api& api) { return api.MPI_Comm_size(api.world, &mpi->size_); }));
  // A library that cannot talk to the launcher takes each process for a group of its own.
  if (const char* launched = std::getenv("OMPI_COMM_WORLD_SIZE"); launched && launched != absl::StrCat(mpi->size_)) {
    return absl::FailedPreconditionError(
        absl::StrCat("mpirun has started ", Printable(launched), " processes, but its library finds ", mpi->size_,
                     "; give --mpi_path the folder of the libmpi that goes with this mpirun"));
  }
  return mpi;
}

void MpiLibrary::Finish() {
  absl::MutexLock lock(mutex_);
  if (!fault_.ok()) return;
  api_.MPI_Finalize();
  SetFault("it has ended").IgnoreError();
}

std::string MpiLibrary::NameOf(int rank) const {
  return hosts_.empty() ? absl::StrCat("member ", rank) : absl::StrCat("member ", rank, " (on ", hosts_[rank], ")");
}

absl::Status MpiLibrary::Call(absl::FunctionRef<int(const Api&)> call) {
  absl::MutexLock lock(mutex_);
  EDDY_RETURN_IF_ERROR(fault_);
  return Check(call(api_));
}

absl::Status MpiLibrary::Await(MPI_Request request, Wait wait) {
  // A wait that is not busy ends late by a sixteenth of its length, within these bounds.
  constexpr absl::Duration kShortestNap = absl::Microseconds(20), kLongestNap = absl::Milliseconds(5);
  // The more there are that wait, the sooner each stops polling, since a poll costs time for them all.
  constexpr absl::Duration kPollingInAll = absl::Seconds(4);
  Waiter waiter;
  absl::MutexLock lock(mutex_);
  EDDY_RETURN_IF_ERROR(fault_);
  waiters_.push_back(&waiter);
  requests_.push_back(request);
  absl::Duration waited;
  for (absl::Time before = absl::Now(); !waiter.is_done;) {
    EDDY_RETURN_IF_ERROR(fault_);
    const absl::Time now = absl::Now();
    if (last_poll_ <= before || last_poll_ > now) EDDY_RETURN_IF_ERROR(Poll(now));
    // Time for which this process was suspended, perhaps with all the others, does not count.
    waited += std::clamp(now - std::exchange(before, now), absl::ZeroDuration(), absl::Milliseconds(500));
    if (waiter.is_done) break;
    if (waited > wait.patience)
      return SetFault(absl::StrCat("a member has not answered for ", absl::FormatDuration(wait.patience)));
    if (wait.is_busy) {
      mutex_.unlock();
      std::this_thread::yield();
      mutex_.lock();
    } else if (wait.patience == absl::InfiniteDuration() && waited * std::ssize(waiters_) > kPollingInAll) {
      waiter.wake.Wait(&mutex_);
    } else {
      waiter.wake.WaitWithTimeout(&mutex_, std::clamp(waited / 16, kShortestNap, kLongestNap));
    }
  }
  return absl::OkStatus();
}

absl::Status MpiLibrary::Poll(absl::Time now) {
  last_poll_ = now;
  std::vector<int> done(requests_.size());
  int count = 0;
  EDDY_RETURN_IF_ERROR(Check(api_.MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                                               done.data(), MPI_STATUSES_IGNORE)));
  done.resize(std::max(count, 0));
  std::ranges::sort(done, std::greater());
  for (const int i : done) {
    waiters_[i]->is_done = true;
    waiters_[i]->wake.Signal();
    waiters_.erase(waiters_.begin() + i);
    requests_.erase(requests_.begin() + i);
  }
  // MPI fails only those who wait for the lost member itself.
  if (count > 0 || now < next_count_) return absl::OkStatus();
  next_count_ = now + absl::Milliseconds(100);
  return CheckNoneLost();
}

absl::Status MpiLibrary::fault() const {
  if (!has_fault_) return absl::OkStatus();
  absl::MutexLock lock(mutex_);
  return fault_;
}

absl::Status MpiLibrary::Break(std::string_view cause) {
  absl::MutexLock lock(mutex_);
  return SetFault(cause);
}

absl::Status MpiLibrary::SetFault(std::string_view cause) {
  if (fault_.ok()) fault_ = Error(Reason::kGroupBroken, "the group has stopped: ", cause);
  has_fault_ = true;
  for (Waiter* each : std::exchange(waiters_, {})) each->wake.Signal();
  return fault_;
}

absl::Status MpiLibrary::Check(int code) {
  if (code == MPI_SUCCESS) return absl::OkStatus();
  EDDY_RETURN_IF_ERROR(CheckNoneLost());
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  api_.MPI_Error_string(code, text, &length);
  return SetFault(absl::StrCat("a member is lost or cannot be reached (", text, ")"));
}

absl::Status MpiLibrary::CheckNoneLost() {
  MPI_Group failed, all;
  int count = 0;
  if (api_.get_failed == nullptr || api_.get_failed(api_.world, &failed) != MPI_SUCCESS) return absl::OkStatus();
  api_.MPI_Group_size(failed, &count);
  if (count == 0) {
    api_.MPI_Group_free(&failed);
    return absl::OkStatus();
  }
  std::vector<int> positions(count), ranks(count);
  std::iota(positions.begin(), positions.end(), 0);
  api_.MPI_Comm_group(api_.world, &all);
  api_.MPI_Group_translate_ranks(failed, count, positions.data(), all, ranks.data());
  const auto name = [&](std::string* text, int rank) { text->append(NameOf(rank)); };
  return SetFault(absl::StrCat("it has lost ", absl::StrJoin(ranks, ", ", name)));
}

}  // namespace eddy::server
