// Measures what one thread takes from the heap, through replacements of the global operators new and delete.
#ifndef EDDY_CORE_RUNTIME_HEAP_METER_H_
#define EDDY_CORE_RUNTIME_HEAP_METER_H_

#include <cstdint>
#include <utility>

namespace eddy::runtime {

// Counts while it is its thread's newest. Under a sanitizer, which has operators of its own, it stays at 0.
class HeapMeter {
 public:
  HeapMeter();
  ~HeapMeter();
  HeapMeter(const HeapMeter&) = delete;
  HeapMeter& operator=(const HeapMeter&) = delete;

  // The bytes taken less those given back, with the allocator's own.
  int64_t net() const { return net_; }
  // Of the blocks that were made since the last call.
  int64_t TakeLargestBlock() { return std::exchange(largest_block_, 0); }

  // For the operators.
  static void NoteTaken(void* block);
  static void NoteGivenBack(void* block);

 private:
  HeapMeter* const outer_;
  int64_t net_ = 0;
  int64_t largest_block_ = 0;
};

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_HEAP_METER_H_
