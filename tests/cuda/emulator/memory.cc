#include "tests/cuda/emulator/memory.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "tests/cuda/emulator/call.h"

namespace eddy::emulator {
namespace {

// Each power of two has a zone of addresses, cut into slots of that size, so that an address names its allocation.
constexpr int kSmallestShift = 8;
constexpr int kZones = 30;
constexpr int kZoneShift = 40;
constexpr size_t kArenaBytes = size_t{kZones} << kZoneShift;
constexpr size_t kLeastGap = 64;
constexpr int kReturnedShift = 16;   // Slots this large give their pages back when released.
constexpr size_t kQuarantine = 512;  // How many released slots of a zone wait before one is used again.

struct Slot {
  size_t bytes : 61 = 0;
  size_t owned : 1 = false;
  size_t exists : 1 = false;
  size_t released : 1 = false;
};

struct Zone {
  std::vector<Slot> slots;
  std::deque<uintptr_t> released;
};

struct Memory {
  Memory();

  uintptr_t arena = 0;
  int key = -1;  // The arena's protection key, where the machine has them.
  int access_depth = 0;
  struct sigaction previous_handler = {};
  size_t total = size_t{8} << 30;
  size_t used = 0;
  std::array<Zone, kZones> zones;
  std::map<uintptr_t, size_t> pinned;
};

Memory& TheMemory() {
  static auto& memory = *new Memory;
  return memory;
}

// Explains the crash, and leaves it to the handler that was there before.
void OnSegmentationFault(int signal, siginfo_t* info, void*) {
  const Memory& memory = TheMemory();
  const bool was_sent = info->si_code <= 0;
  if (!was_sent && reinterpret_cast<uintptr_t>(info->si_addr) - memory.arena < kArenaBytes) {
    constexpr std::string_view kMessage = "emulator: host code touched device memory\n";
    Count(kViolations);
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  }
  sigaction(signal, &memory.previous_handler, nullptr);
  if (was_sent) raise(signal);
}

Memory::Memory() {
  if (const char* text = std::getenv("EDDY_EMULATOR_MEMORY")) {
    CHECK(absl::SimpleAtoi(text, &total)) << "emulator: EDDY_EMULATOR_MEMORY is not a number of bytes";
  }
  void* start = mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  PCHECK(start != MAP_FAILED) << "emulator: cannot reserve addresses for device memory";
  madvise(start, kArenaBytes, MADV_DONTDUMP);
  arena = reinterpret_cast<uintptr_t>(start);
  constexpr int kDisableAccess = 1;  // As it is by default on every other thread.
  if (std::getenv("EDDY_EMULATOR_NO_KEYS") == nullptr) key = syscall(SYS_pkey_alloc, 0, kDisableAccess);
  if (key >= 0) PCHECK(syscall(SYS_pkey_mprotect, start, kArenaBytes, PROT_READ | PROT_WRITE, key) == 0);
  struct sigaction handler = {};
  handler.sa_sigaction = OnSegmentationFault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &previous_handler);
}

// Without protection keys this opens the arena to all threads, so a stray access may then go unseen.
void SetAccess(bool allowed) {
  const Memory& memory = TheMemory();
  if (memory.key < 0) {
    PCHECK(mprotect(reinterpret_cast<void*>(memory.arena), kArenaBytes, allowed ? PROT_READ | PROT_WRITE : 0) == 0);
    return;
  }
  uint32_t rights;
  asm volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
  const uint32_t denied = 3u << (2 * memory.key);
  asm volatile("wrpkru" : : "a"(allowed ? rights & ~denied : rights | denied), "c"(0), "d"(0) : "memory");
}

struct Place {
  Slot* slot = nullptr;
  size_t offset = 0;
  int zone = 0;

  bool Holds(size_t bytes) const { return slot != nullptr && offset <= slot->bytes && bytes <= slot->bytes - offset; }
};

Place Locate(uintptr_t address) {
  Memory& memory = TheMemory();
  const size_t from_start = address - memory.arena;
  if (from_start >= kArenaBytes) return {};
  const int zone = from_start >> kZoneShift;
  const int shift = zone + kSmallestShift;
  const size_t index = (from_start & ((size_t{1} << kZoneShift) - 1)) >> shift;
  std::vector<Slot>& slots = memory.zones[zone].slots;
  if (index >= slots.size()) return {};
  return {&slots[index], from_start & ((size_t{1} << shift) - 1), zone};
}

size_t Footprint(size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

void Poison(void* start, size_t bytes) {
  char* at = static_cast<char*>(start);
  for (; bytes >= sizeof(kPoison); at += sizeof(kPoison), bytes -= sizeof(kPoison)) {
    std::memcpy(at, &kPoison, sizeof(kPoison));
  }
  std::memcpy(at, &kPoison, bytes);
}

uintptr_t Allocate(size_t bytes) {
  Memory& memory = TheMemory();
  if (bytes > FreeBytes() || Footprint(bytes) > FreeBytes()) return 0;
  const int shift = std::max<int>(kSmallestShift, std::bit_width(bytes + kLeastGap - 1));
  if (shift - kSmallestShift >= kZones) return 0;
  Zone& zone = memory.zones[shift - kSmallestShift];
  const bool zone_is_full = zone.slots.size() == size_t{1} << (kZoneShift - shift);
  uintptr_t start;
  if (zone.released.size() > (zone_is_full ? 0 : kQuarantine)) {
    start = zone.released.front();
    zone.released.pop_front();
  } else if (zone_is_full) {
    return 0;
  } else {
    start = memory.arena + (static_cast<size_t>(shift - kSmallestShift) << kZoneShift) + (zone.slots.size() << shift);
    zone.slots.emplace_back();
  }
  *Locate(start).slot = {.bytes = bytes, .owned = true};
  memory.used += Footprint(bytes);
  Count(kAllocations);
  Count(kLiveDeviceBytes, bytes);
  return start;
}

bool Disown(uintptr_t start) {
  const Place place = Locate(start);
  if (place.slot == nullptr || place.offset != 0 || !place.slot->owned) return false;
  place.slot->owned = false;
  TheMemory().used -= Footprint(place.slot->bytes);
  Count(kFrees);
  Count(kLiveDeviceBytes, -static_cast<int64_t>(place.slot->bytes));
  return true;
}

void Materialize(uintptr_t start) {
  Slot& slot = *Locate(start).slot;
  slot.exists = true;
  Poison(reinterpret_cast<void*>(start), slot.bytes);
}

void Release(uintptr_t start) {
  const Place place = Locate(start);
  if (!place.slot->exists) {
    return Fault(CUDA_ERROR_ILLEGAL_ADDRESS, "a free of ", DescribeRange(start, place.slot->bytes));
  }
  place.slot->exists = false;
  place.slot->released = true;
  if (place.zone + kSmallestShift >= kReturnedShift) {
    madvise(reinterpret_cast<void*>(start), place.slot->bytes, MADV_DONTNEED);
  }
  TheMemory().zones[place.zone].released.push_back(start);
}

bool IsOwned(uintptr_t address, size_t bytes) {
  const Place place = Locate(address);
  return place.Holds(bytes) && place.slot->owned;
}

bool Exists(uintptr_t address, size_t bytes) {
  const Place place = Locate(address);
  return place.Holds(bytes) && place.slot->exists;
}

size_t TotalBytes() { return TheMemory().total; }
size_t FreeBytes() { return TheMemory().total - TheMemory().used; }

void* AllocatePinned(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  Poison(start, bytes);
  TheMemory().pinned[reinterpret_cast<uintptr_t>(start)] = bytes;
  return start;
}

bool FreePinned(void* start) {
  const auto node = TheMemory().pinned.extract(reinterpret_cast<uintptr_t>(start));
  return !node.empty() && munmap(start, node.mapped()) == 0;
}

bool IsPinned(uintptr_t address, size_t bytes) {
  const auto& pinned = TheMemory().pinned;
  const auto after = pinned.upper_bound(address);
  if (after == pinned.begin()) return false;
  const auto [start, size] = *std::prev(after);
  return address - start <= size && bytes <= size - (address - start);
}

std::string DescribeRange(uintptr_t address, size_t bytes) {
  const std::string range = absl::StrCat(bytes, " bytes at 0x", absl::Hex(address), ", ");
  const Place place = Locate(address);
  if (place.slot == nullptr) {
    if (IsPinned(address, bytes)) return range + "in pinned host memory";
    return range + (IsPinned(address, 0) ? "past the end of pinned memory" : "in neither device nor pinned memory");
  }
  const char* problem = place.slot->exists ? "in device memory" : "before its stream has allocated it";
  if (!place.slot->owned && place.slot->exists) problem = "whose free is queued";
  if (place.slot->released) problem = "after its free";
  if (!place.Holds(bytes)) problem = "out of bounds";
  return absl::StrCat(range, "offset ", place.offset, " of an allocation of ", size_t{place.slot->bytes}, ", ",
                      problem);
}

bool CheckRange(std::string_view what, const void* start, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  if (bytes == 0 || Exists(address, bytes) || IsPinned(address, bytes)) return true;
  Fault(CUDA_ERROR_ILLEGAL_ADDRESS, what, ": ", DescribeRange(address, bytes));
  return false;
}

DeviceAccess::DeviceAccess() {
  if (TheMemory().access_depth++ == 0) SetAccess(true);
}

DeviceAccess::~DeviceAccess() {
  if (--TheMemory().access_depth == 0) SetAccess(false);
}

}  // namespace eddy::emulator
