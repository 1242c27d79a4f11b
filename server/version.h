#ifndef EDDY_SERVER_VERSION_H_
#define EDDY_SERVER_VERSION_H_

#include <string_view>

namespace eddy::server {

inline constexpr std::string_view kVersion = "0.1.0";

}  // namespace eddy::server

#endif  // EDDY_SERVER_VERSION_H_
