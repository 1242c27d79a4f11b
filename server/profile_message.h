// A profile as clients get it.
#ifndef EDDY_SERVER_PROFILE_MESSAGE_H_
#define EDDY_SERVER_PROFILE_MESSAGE_H_

#include <cstdint>

#include "core/runtime/profile.h"
#include "eddy/v1/service.pb.h"

namespace eddy::server {

// The most that the message takes.
inline constexpr int64_t kProfileBytes = int64_t{3} << 19;

void EncodeProfile(const runtime::Profile& profile, v1::Profile& out);

}  // namespace eddy::server

#endif  // EDDY_SERVER_PROFILE_MESSAGE_H_
