// Scratch memory for kernels' inner loops.
#ifndef EDDY_KERNELS_CPU_STACK_ROOM_H_
#define EDDY_KERNELS_CPU_STACK_ROOM_H_

#include <cstdint>

// So many bytes, which must have a small bound, from the start of a cache line, until the end of the block. A call
// touches each page of its frame to guard against overflow, so an array for the worst case would slow all the others.
#define EDDY_STACK_ROOM(bytes) static_cast<char*>(__builtin_alloca_with_align(bytes, 8 * 64))

namespace eddy::kernels::cpu {

// What one of several buffers takes in such room. The extra line keeps them from all falling into the same sets of the
// cache.
constexpr int64_t RoomFor(int64_t bytes) { return (bytes + 63) / 64 * 64 + 64; }

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_STACK_ROOM_H_
