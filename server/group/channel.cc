#include "server/group/channel.h"

#include <algorithm>
#include <array>
#include <limits>

#include "server/group/mpi_library.h"
#include "server/messages.h"

namespace eddy::server {
namespace {

using Api = MpiLibrary::Api;

absl::Status Complete(MpiLibrary& mpi, MpiLibrary::Wait wait, absl::FunctionRef<int(const Api&, MPI_Request*)> start) {
  MPI_Request request;
  EDDY_RETURN_IF_ERROR(mpi.Call([&](const Api& api) { return start(api, &request); }));
  return mpi.Await(request, wait);
}

}  // namespace

Channel::Channel(MpiLibrary& mpi, absl::Duration patience)
    : mpi_(mpi), patience_(patience), communicator_(mpi.world()) {}

Channel::~Channel() {
  if (communicator_ != mpi_.world())
    mpi_.Call([&](const Api& api) { return api.MPI_Comm_free(&communicator_); }).IgnoreError();
}

absl::StatusOr<std::unique_ptr<Channel>> Channel::Duplicate() {
  auto copy = std::make_unique<Channel>(mpi_, absl::InfiniteDuration());
  EDDY_RETURN_IF_ERROR(Complete(mpi_, {.patience = patience_}, [&](const Api& api, MPI_Request* request) {
    return api.MPI_Comm_idup(communicator_, &copy->communicator_, request);
  }));
  return copy;
}

absl::StatusOr<std::vector<std::string>> Channel::Gather(std::string_view own) {
  const int64_t own_size = std::ssize(own);
  std::vector<int64_t> sizes(mpi_.size());
  EDDY_RETURN_IF_ERROR(Complete(mpi_, {.patience = patience_}, [&](const Api& api, MPI_Request* request) {
    return api.MPI_Iallgather(&own_size, 1, api.i64, sizes.data(), 1, api.i64, communicator_, request);
  }));
  std::vector<int> counts, starts;
  int64_t total = 0;
  for (const int64_t size : sizes) {
    starts.push_back(static_cast<int>(total));
    counts.push_back(static_cast<int>(size));
    if ((total += size) > std::numeric_limits<int>::max())
      return Error(Reason::kLimitExceeded, "the members have more than 2 GB to tell each other");
  }
  std::vector<std::string> all(sizes.size());
  if (total == 0) return all;
  std::string joined(total, '\0');
  EDDY_RETURN_IF_ERROR(Complete(mpi_, {.patience = patience_}, [&](const Api& api, MPI_Request* request) {
    return api.MPI_Iallgatherv(own.data(), static_cast<int>(own_size), api.u8, joined.data(), counts.data(),
                               starts.data(), api.u8, communicator_, request);
  }));
  for (size_t i = 0; i < all.size(); ++i) all[i] = joined.substr(starts[i], counts[i]);
  return all;
}

absl::Status Channel::Agree(const absl::Status& own) {
  EDDY_ASSIGN_OR_RETURN(const auto all, Exchange(own.ok() ? google::rpc::Status() : EncodeStatus(own)));
  for (int rank = 0; rank < std::ssize(all); ++rank)
    EDDY_RETURN_IF_ERROR(WithContext(DecodeStatus(all[rank]), mpi_.NameOf(rank)));
  return absl::OkStatus();
}

absl::Status Channel::Broadcast(absl::Span<char> bytes) {
  return Complete(mpi_, {.is_busy = true, .patience = patience_}, [&](const Api& api, MPI_Request* request) {
    return api.MPI_Ibcast(bytes.data(), static_cast<int>(bytes.size()), api.u8, 0, communicator_, request);
  });
}

absl::Status Channel::Sum(absl::Span<char> elements, ir::DType dtype) {
  // While one bucket is added, others travel. MPI takes as much again of each for itself.
  constexpr size_t kBucketBytes = size_t{4} << 20;
  std::array<MPI_Request, 4> requests;
  const size_t buckets = (elements.size() + kBucketBytes - 1) / kBucketBytes;
  for (size_t i = 0; i < buckets + requests.size(); ++i) {
    MPI_Request& request = requests[i % requests.size()];
    if (i >= requests.size()) EDDY_RETURN_IF_ERROR(mpi_.Await(request, {.is_busy = true, .patience = patience_}));
    if (i >= buckets) continue;
    const absl::Span<char> bucket = elements.subspan(i * kBucketBytes, kBucketBytes);
    EDDY_RETURN_IF_ERROR(mpi_.Call([&](const Api& api) {
      return api.MPI_Iallreduce(MPI_IN_PLACE, bucket.data(), static_cast<int>(bucket.size() / ir::ByteWidth(dtype)),
                                api.TypeOf(dtype), api.sum, communicator_, &request);
    }));
  }
  return absl::OkStatus();
}

absl::Status Channel::Unreadable(int rank) {
  return mpi_.Break(absl::StrCat("what ", mpi_.NameOf(rank), " sends cannot be read; is it the same program?"));
}

}  // namespace eddy::server
