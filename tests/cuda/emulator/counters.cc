#include "tests/cuda/emulator/counters.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/log/check.h"

namespace eddy::emulator {
namespace {

std::atomic<int64_t>* MapCounters() {
  const char* path = std::getenv("EDDY_EMULATOR_COUNTERS");
  if (path == nullptr || *path == '\0') return new std::atomic<int64_t>[kCounterCount]();
  constexpr off_t kBytes = kCounterCount * sizeof(int64_t);
  const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
  PCHECK(file >= 0 && ftruncate(file, kBytes) == 0) << "emulator: cannot create " << path;
  void* cells = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  PCHECK(cells != MAP_FAILED) << "emulator: cannot map " << path;
  close(file);
  return static_cast<std::atomic<int64_t>*>(cells);
}

}  // namespace

std::atomic<int64_t>& CounterCell(Counter counter) {
  static std::atomic<int64_t>* const cells = MapCounters();
  return cells[counter];
}

}  // namespace eddy::emulator
