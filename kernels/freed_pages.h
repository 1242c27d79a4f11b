// Keeps what has been freed on the heap from staying resident.
#ifndef EDDY_KERNELS_FREED_PAGES_H_
#define EDDY_KERNELS_FREED_PAGES_H_

#include <cstdint>

namespace eddy::kernels {

// Hears of bytes that have been freed. The allocator keeps them resident, for some threads' use alone, so once there
// are many this returns the free pages to the system. Thread-safe.
void ReleaseFreedPages(int64_t bytes);

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_FREED_PAGES_H_
