#include "server/machine.h"

#include <arpa/inet.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace eddy::server {

namespace {

// The process's own control group and all above it, since each may have a limit. A container sees its own as the root.
std::vector<std::filesystem::path> ControlGroups() {
  std::vector<std::filesystem::path> groups = {"/sys/fs/cgroup"};
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const std::filesystem::path& part : std::filesystem::path(line.substr(4)))
      groups.push_back(groups.back() / part);
  }
  return groups;
}

}  // namespace

int AvailableCores() {
  cpu_set_t allowed;
  int64_t cores =
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::filesystem::path& group : ControlGroups()) {
    int64_t quota = 0, period = 0;
    if (std::ifstream(group / "cpu.max") >> quota >> period && period > 0)
      cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t AvailableMemory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& group : ControlGroups()) {
    for (const char* file : {"memory.max", "memory/memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(group / file) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int AvailableFiles() {
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  if (const rlimit raised = {files.rlim_max, files.rlim_max}; setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return static_cast<int>(std::min<rlim_t>(files.rlim_cur, 1 << 20));
}

bool IsLoopback(std::string_view host) {
  in_addr address;
  if (inet_pton(AF_INET, std::string(host).c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

}  // namespace eddy::server
