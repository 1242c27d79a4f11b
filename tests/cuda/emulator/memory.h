// Device memory, which only deferred work may touch, and pinned host memory.
#ifndef EDDY_TESTS_CUDA_EMULATOR_MEMORY_H_
#define EDDY_TESTS_CUDA_EMULATOR_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace eddy::emulator {

// A NaN in every floating type, and far from any index. All ones would pass for the identity of atomicMin.
inline constexpr uint64_t kPoison = 0x7FF77FF77FF77FF7;
void Poison(void* start, size_t bytes);

// An allocation is the caller's from Allocate to Disown, which happen when the calls are made. It exists from
// Materialize to Release, which happen when their streams get there.
uintptr_t Allocate(size_t bytes);  // Returns 0 when memory is full.
bool Disown(uintptr_t start);
void Materialize(uintptr_t start);
void Release(uintptr_t start);
bool IsOwned(uintptr_t address, size_t bytes);
bool Exists(uintptr_t address, size_t bytes);
size_t TotalBytes();
size_t FreeBytes();

void* AllocatePinned(size_t bytes);
bool FreePinned(void* start);
bool IsPinned(uintptr_t address, size_t bytes);

// Says where a range lies, for the message about a bad access.
std::string DescribeRange(uintptr_t address, size_t bytes);

// For deferred work. Returns whether the device can reach the range, and makes the sticky error if not.
bool CheckRange(std::string_view what, const void* start, size_t bytes);

// While one is alive, this thread can touch device memory. They nest.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
};

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_MEMORY_H_
