#include "core/runtime/heap_meter.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace eddy::runtime {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local HeapMeter* current = nullptr;

int64_t Footprint(void* block) { return static_cast<int64_t>(malloc_usable_size(block) + sizeof(size_t)); }

[[maybe_unused]] void* Taken(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  HeapMeter::NoteTaken(block);
  return block;
}

[[maybe_unused]] void GiveBack(void* block) {
  HeapMeter::NoteGivenBack(block);
  std::free(block);
}

}  // namespace

HeapMeter::HeapMeter() : outer_(std::exchange(current, this)) {}
HeapMeter::~HeapMeter() { current = outer_; }

void HeapMeter::NoteTaken(void* block) {
  if (current == nullptr) return;
  const int64_t bytes = Footprint(block);
  current->net_ += bytes;
  current->largest_block_ = std::max(current->largest_block_, bytes);
}

void HeapMeter::NoteGivenBack(void* block) {
  if (current != nullptr && block != nullptr) current->net_ -= Footprint(block);
}

}  // namespace eddy::runtime

#if !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer) && !__has_feature(memory_sanitizer)
// The library's other forms call these.
void* operator new(size_t bytes) { return eddy::runtime::Taken(std::malloc(bytes)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return eddy::runtime::Taken(memalign(static_cast<size_t>(alignment), bytes));
}
void operator delete(void* block) noexcept { eddy::runtime::GiveBack(block); }
void operator delete(void* block, size_t) noexcept { eddy::runtime::GiveBack(block); }
void operator delete(void* block, std::align_val_t) noexcept { eddy::runtime::GiveBack(block); }
#endif
