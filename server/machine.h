// What the process may use of the machine.
#ifndef EDDY_SERVER_MACHINE_H_
#define EDDY_SERVER_MACHINE_H_

#include <cstdint>
#include <string_view>

namespace eddy::server {

// Both respect a container's limits.
int AvailableCores();
int64_t AvailableMemory();
// How many files and connections it may have open. The first call raises that as far as it can.
int AvailableFiles();

// Whether a host, as it is written in HOST:PORT, can be reached from this machine only.
bool IsLoopback(std::string_view host);

}  // namespace eddy::server

#endif  // EDDY_SERVER_MACHINE_H_
