// Counted buffers, and the caches that keep a loop's trips away from locks and from the system's allocator.
#ifndef EDDY_KERNELS_MEMORY_H_
#define EDDY_KERNELS_MEMORY_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "kernels/account.h"

namespace eddy::kernels {

// Where one arena's memory comes from. Only the arena's borrower allocates, but any thread may free.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  // Aligned to 64 bytes; null if there is none.
  virtual void* Allocate(int64_t bytes) = 0;
  virtual void Free(void* address, int64_t bytes) = 0;
  // Fills a block with zeros for the arena's borrower, and returns whether it could. It is new if nothing has used it
  // since Allocate.
  virtual bool Clear(void* address, int64_t bytes, bool is_new) = 0;
  // Gives back what it keeps for speed alone. Its arena is not on loan.
  virtual void Trim() {}
};

std::unique_ptr<MemorySource> NewHostMemory();

class Arena;
class MemoryPool;

// While one lives, the blocks that its thread makes must not reach another thread, and their counts need no atomic
// instructions. Those would otherwise take a good part of a small op's time.
class Confinement {
 public:
  Confinement() : outer_(std::exchange(current_, NewToken())) {}
  ~Confinement() { current_ = outer_; }
  Confinement(const Confinement&) = delete;
  Confinement& operator=(const Confinement&) = delete;

  // Lets out the blocks that have been made so far.
  static void Release() { current_ = NewToken(); }

 private:
  friend class Arena;
  friend class Buffer;

  // No token is used twice. Outside a confinement a thread has kNone, and makes blocks with kShared.
  static constexpr uint64_t kNone = 0, kShared = 1;
  static uint64_t NewToken();

  [[gnu::tls_model("initial-exec")]] static constinit inline thread_local uint64_t current_ = kNone;
  const uint64_t outer_;
};

// A counted reference to a block of memory. References to one block may be used and dropped on any threads.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer& other) : block_(other.block_) {
    if (block_ != nullptr) Increment(block_->references);
  }
  Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (block_ != nullptr && Decrement(block_->references)) Recycle();
  }

  // For a count that no thread can reach but through this block. Decrement returns whether it was the last.
  void Increment(std::atomic<int64_t>& count) const {
    confined() ? count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed)
               : void(count.fetch_add(1, std::memory_order_relaxed));
  }
  bool Decrement(std::atomic<int64_t>& count) const {
    const int64_t before = count.load(std::memory_order_acquire);
    if (before == 1) return true;
    if (!confined()) return count.fetch_sub(1, std::memory_order_acq_rel) == 1;
    count.store(before - 1, std::memory_order_relaxed);
    return false;
  }

  explicit operator bool() const { return block_ != nullptr; }
  // Whether this is the only reference, which makes it safe to write.
  bool unique() const { return block_->references.load(std::memory_order_acquire) == 1; }
  // Marks the block as counted towards a budget until it is freed, and returns whether it was not already.
  bool Count() const { return !block_->counted.exchange(true, std::memory_order_relaxed); }
  // Only the owner of the memory source knows what this points to.
  void* address() const { return block_->address; }
  // Whether it was made within the confinement that this thread is in, since that was last released.
  bool confined() const { return block_->confinement == Confinement::current_; }
  const Arena& arena() const { return *block_->arena; }
  int64_t capacity() const { return block_->capacity; }
  // What the block counts as in a budget. Its account also pays for what the heap adds.
  int64_t charge() const { return block_->capacity + int64_t{sizeof(Block)}; }
  // What one that is made for this many bytes counts as.
  static int64_t ChargeFor(int64_t bytes);

 private:
  friend class Arena;

  struct Block {
    std::atomic<int64_t> references;
    void* address;
    int64_t capacity;
    int size_class;
    std::atomic<bool> counted;
    Arena* arena;
    Account* account;
    Block* next_free;
    uint64_t confinement;
  };

  void Recycle();

  Block* block_ = nullptr;
};

// A cache of free blocks. One thread at a time allocates from it, for one account during a loan, which outlasts any
// confinement that it allocates in. Its blocks come back to it from any thread.
// A new buffer holds whatever was there before, so all of it that can be read must be written first. Should a kernel
// fail to, an isolated account still sees only zeros, or what it has written itself.
class Arena {
 public:
  Arena(MemoryPool& pool, std::unique_ptr<MemorySource> source) : pool_(pool), source_(std::move(source)) {}
  ~Arena() { Flush(); }

  MemorySource& source() const { return *source_; }
  absl::StatusOr<Buffer> Allocate(int64_t bytes, Account& account);

 private:
  friend class Buffer;
  friend class MemoryPool;

  static constexpr int kSizeClasses = 256;

  // A confined block of these classes is kept for its run when it is freed, and stays charged, while there is room.
  static constexpr int kStashedClasses = 64;
  static constexpr int64_t kMostStashed = int64_t{256} << 10;

  absl::StatusOr<Buffer::Block*> ChargedBlock(int size_class, int64_t capacity, Account& account);
  bool Stash(Buffer::Block* block);
  void EmptyStash();
  void Take(Buffer::Block* block);
  void Destroy(Buffer::Block* block);
  void Flush();

  MemoryPool& pool_;
  const std::unique_ptr<MemorySource> source_;
  std::array<std::atomic<Buffer::Block*>, kSizeClasses> free_ = {};
  // Only the thread that allocates uses these.
  std::array<Buffer::Block*, kStashedClasses> stash_ = {};
  int64_t stashed_ = 0;
  // Of its latest loan, and guarded by the pool's mutex.
  const Account* borrower_ = nullptr;
};

// Lends arenas, and bounds the bytes that they all keep. Thread-safe. It must outlive its buffers.
class MemoryPool {
 public:
  struct ReturnArena {
    void operator()(Arena* arena) const;
  };
  using Loan = std::unique_ptr<Arena, ReturnArena>;

  using NewSource = std::function<std::unique_ptr<MemorySource>()>;

  MemoryPool(NewSource new_source, int64_t cache_limit)
      : new_source_(std::move(new_source)), cache_limit_(cache_limit) {}

  Loan Borrow(const Account& account);
  // Gives back to their sources what the arenas that are not on loan have cached.
  void Trim();
  int64_t cached_bytes() const { return cached_.load(std::memory_order_relaxed); }

 private:
  friend class Arena;

  const NewSource new_source_;
  const int64_t cache_limit_;
  std::atomic<int64_t> cached_ = 0;
  absl::Mutex mutex_;
  std::vector<std::unique_ptr<Arena>> arenas_ ABSL_GUARDED_BY(mutex_);
  std::vector<Arena*> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_MEMORY_H_
