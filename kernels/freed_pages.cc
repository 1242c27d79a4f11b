#include "kernels/freed_pages.h"

#include <malloc.h>

#include <atomic>

namespace eddy::kernels {

void ReleaseFreedPages(int64_t bytes) {
  constexpr int64_t kMostKept = int64_t{32} << 20;
  static std::atomic<int64_t> freed = 0;
  if (freed.fetch_add(bytes, std::memory_order_relaxed) + bytes <= kMostKept) return;
  freed.store(0, std::memory_order_relaxed);
  malloc_trim(0);
}

}  // namespace eddy::kernels
