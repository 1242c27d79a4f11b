// How members introduce themselves, and whether they can work together.
#ifndef EDDY_SERVER_GROUP_HELLO_H_
#define EDDY_SERVER_GROUP_HELLO_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "eddy/group/v1/group.pb.h"

namespace eddy::server {

namespace talk = group::v1;

talk::Hello OwnHello();

// Where a member is among those on its machine.
struct Neighbourhood {
  static Neighbourhood Of(absl::Span<const talk::Hello> members, int rank);

  int position = 0, size = 0;
  // How many of them, with itself, the launcher has given the same cores.
  int on_same_cores = 0;
};

// Names the members whose `traits`, by rank, differ from the leader's.
absl::Status RequireAlike(std::string_view what, absl::Span<const std::string> traits,
                          absl::FunctionRef<std::string(int)> name_of);

}  // namespace eddy::server

#endif  // EDDY_SERVER_GROUP_HELLO_H_
