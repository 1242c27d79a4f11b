// MPI's collectives, on one communicator.
#ifndef EDDY_SERVER_GROUP_CHANNEL_H_
#define EDDY_SERVER_GROUP_CHANNEL_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "core/ir/dtype.h"
#include "core/ir/error.h"

struct ompi_communicator_t;

namespace eddy::server {

class MpiLibrary;

// All members must make the same calls on it, in the same order; different channels are independent. A call gives the
// same error on every member, unless the group has stopped. Used by one thread at a time.
class Channel {
 public:
  // The one of all members. A call that takes longer than `patience` stops the group.
  Channel(MpiLibrary& mpi, absl::Duration patience);
  Channel(const Channel&) = delete;
  ~Channel();

  // Its calls may take any time.
  absl::StatusOr<std::unique_ptr<Channel>> Duplicate();

  // What each member gave, by rank.
  absl::StatusOr<std::vector<std::string>> Gather(std::string_view own);
  template <typename Message>
  absl::StatusOr<std::vector<Message>> Exchange(const Message& own) {
    EDDY_ASSIGN_OR_RETURN(const std::vector<std::string> all, Gather(own.SerializeAsString()));
    std::vector<Message> messages(all.size());
    for (int rank = 0; rank < std::ssize(all); ++rank) {
      if (!messages[rank].ParseFromString(all[rank])) return Unreadable(rank);
    }
    return messages;
  }
  // The first error that any member gave, with that member's name.
  absl::Status Agree(const absl::Status& own);

  // These two keep a core busy, so the members should have just met. The first sends the leader's bytes, under 2 GB.
  absl::Status Broadcast(absl::Span<char> bytes);
  // Adds in place, in buckets, of which several are under way at once. Not for half types.
  absl::Status Sum(absl::Span<char> elements, ir::DType dtype);

 private:
  absl::Status Unreadable(int rank);

  MpiLibrary& mpi_;
  const absl::Duration patience_;
  ompi_communicator_t* communicator_;
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_GROUP_CHANNEL_H_
