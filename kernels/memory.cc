#include "kernels/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "core/ir/error.h"
#include "kernels/freed_pages.h"

namespace eddy::kernels {
namespace {

constexpr int64_t kAlignment = 64;
// Larger blocks are rounded only to the alignment, and are never cached.
constexpr int64_t kLargestCached = int64_t{256} << 20;
constexpr int kUncached = -1;

struct SizeClass {
  int index;
  int64_t capacity;
};

// Eight classes for each doubling, so that rounding wastes at most an eighth.
SizeClass ClassOf(int64_t bytes) {
  const uint64_t units = bytes <= 0 ? 0 : (bytes - 1) / kAlignment;
  if (bytes > kLargestCached) return {kUncached, static_cast<int64_t>(units + 1) * kAlignment};
  const int shift = units < 8 ? 0 : static_cast<int>(std::bit_width(units)) - 4;
  const int leading = static_cast<int>(units >> shift);
  return {8 * shift + leading, (int64_t{leading + 1} << shift) * kAlignment};
}

// What a block really takes: its header, and what the heap adds to both, are more than the smallest capacities.
int64_t Footprint(int64_t capacity) { return capacity + 2 * kAlignment; }

// Once its neighbours are freed, a cached block keeps the whole of its pages resident.
int64_t CachedBytes(int64_t capacity) {
  constexpr int64_t kPage = 4096;
  return capacity + kPage;
}

// Large blocks are mapped directly, so that freeing one returns it to the system, and on huge pages where it can be.
class HostMemory final : public MemorySource {
 public:
  void* Allocate(int64_t bytes) override {
    if (bytes < kSmallestMapped) return std::aligned_alloc(kAlignment, bytes);
    void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) return nullptr;
    madvise(address, bytes, MADV_HUGEPAGE);
    return address;
  }

  void Free(void* address, int64_t bytes) override {
    if (bytes >= kSmallestMapped) return void(munmap(address, bytes));
    std::free(address);
    ReleaseFreedPages(Footprint(bytes));
  }

  bool Clear(void* address, int64_t bytes, bool is_new) override {
    if (!is_new || bytes < kSmallestMapped) std::memset(address, 0, bytes);
    return true;
  }

 private:
  static constexpr int64_t kSmallestMapped = int64_t{2} << 20;
};

}  // namespace

std::unique_ptr<MemorySource> NewHostMemory() { return std::make_unique<HostMemory>(); }

int64_t Buffer::ChargeFor(int64_t bytes) { return ClassOf(bytes).capacity + int64_t{sizeof(Block)}; }

uint64_t Confinement::NewToken() {
  static std::atomic<uint64_t> last = kShared;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

void Buffer::Recycle() {
  ASAN_POISON_MEMORY_REGION(address(), capacity());
  if (confined() && block_->arena->Stash(block_)) return;
  block_->account->Refund(Footprint(capacity()));
  block_->arena->Take(block_);
}

bool Arena::Stash(Buffer::Block* block) {
  if (block->size_class == kUncached || block->size_class >= kStashedClasses ||
      stashed_ + block->capacity > kMostStashed)
    return false;
  stashed_ += block->capacity;
  block->next_free = std::exchange(stash_[block->size_class], block);
  return true;
}

void Arena::EmptyStash() {
  for (size_t size_class = 0; stashed_ > 0; ++size_class) {
    while (Buffer::Block* block = stash_[size_class]) {
      stash_[size_class] = block->next_free;
      stashed_ -= block->capacity;
      block->account->Refund(Footprint(block->capacity));
      Take(block);
    }
  }
}

absl::StatusOr<Buffer> Arena::Allocate(int64_t bytes, Account& account) {
  const SizeClass size = ClassOf(bytes);
  Buffer::Block* block = size.index != kUncached && size.index < kStashedClasses ? stash_[size.index] : nullptr;
  if (block != nullptr) {
    stash_[size.index] = block->next_free;
    stashed_ -= size.capacity;
  } else {
    EDDY_ASSIGN_OR_RETURN(block, ChargedBlock(size.index, size.capacity, account));
  }
  // AddressSanitizer knows nothing of size classes or of reuse. In other builds these do nothing.
  ASAN_POISON_MEMORY_REGION(block->address, block->capacity);
  ASAN_UNPOISON_MEMORY_REGION(block->address, std::max<int64_t>(bytes, 0));
  block->references.store(1, std::memory_order_relaxed);
  block->counted.store(false, std::memory_order_relaxed);
  block->confinement = std::max(Confinement::current_, Confinement::kShared);
  Buffer buffer;
  buffer.block_ = block;
  return buffer;
}

absl::StatusOr<Buffer::Block*> Arena::ChargedBlock(int size_class, int64_t capacity, Account& account) {
  const SizeClass size = {size_class, capacity};
  const int64_t charge = Footprint(size.capacity);
  if (!account.Charge(charge).ok()) {
    EmptyStash();
    EDDY_RETURN_IF_ERROR(account.Charge(charge));
  }

  Buffer::Block* block = nullptr;
  if (size.index != kUncached) {
    // Only this thread pops, so the head cannot leave and come back between the load and the exchange.
    std::atomic<Buffer::Block*>& head = free_[size.index];
    block = head.load(std::memory_order_acquire);
    while (block != nullptr && !head.compare_exchange_weak(block, block->next_free, std::memory_order_acquire)) {
    }
  }
  if (block != nullptr) {
    pool_.cached_.fetch_sub(CachedBytes(size.capacity), std::memory_order_relaxed);
  } else {
    // A miss in a cache that is nearly full means that it is full of the wrong sizes.
    if (pool_.cached_bytes() > pool_.cache_limit_ / 4 * 3) Flush();
    // Near the limit, the cache gives way to what is in use.
    const auto is_crowded = [&] { return pool_.cached_bytes() > account.whole().limit() - account.whole().used(); };
    if (is_crowded()) Flush();
    if (is_crowded()) pool_.Trim();
    void* address = source_->Allocate(size.capacity);
    if (address == nullptr) {
      Flush();
      pool_.Trim();
      address = source_->Allocate(size.capacity);
    }
    if (address == nullptr) {
      account.Refund(charge);
      return Error(Reason::kMemoryLimit, "cannot allocate ", capacity, " bytes: the device is out of memory");
    }
    block = new Buffer::Block{.address = address, .capacity = size.capacity, .size_class = size.index, .arena = this};
  }
  ASAN_UNPOISON_MEMORY_REGION(block->address, block->capacity);
  if (account.isolation() == Account::Isolation::kCleared && block->account != &account &&
      !source_->Clear(block->address, block->capacity, /*is_new=*/block->account == nullptr)) {
    Destroy(block);
    account.Refund(charge);
    return absl::InternalError("the device could not clear a block of memory");
  }
  block->account = &account;
  return block;
}

void Arena::Take(Buffer::Block* block) {
  if (block->size_class == kUncached || pool_.cached_bytes() + CachedBytes(block->capacity) > pool_.cache_limit_) {
    return Destroy(block);
  }
  pool_.cached_.fetch_add(CachedBytes(block->capacity), std::memory_order_relaxed);
  std::atomic<Buffer::Block*>& head = free_[block->size_class];
  block->next_free = head.load(std::memory_order_relaxed);
  while (!head.compare_exchange_weak(block->next_free, block, std::memory_order_release, std::memory_order_relaxed)) {
  }
}

void Arena::Destroy(Buffer::Block* block) {
  ASAN_UNPOISON_MEMORY_REGION(block->address, block->capacity);
  source_->Free(block->address, block->capacity);
  delete block;
}

void Arena::Flush() {
  for (std::atomic<Buffer::Block*>& head : free_) {
    if (head.load(std::memory_order_relaxed) == nullptr) continue;
    for (Buffer::Block* block = head.exchange(nullptr, std::memory_order_acquire); block != nullptr;) {
      pool_.cached_.fetch_sub(CachedBytes(block->capacity), std::memory_order_relaxed);
      Destroy(std::exchange(block, block->next_free));
    }
  }
}

void MemoryPool::ReturnArena::operator()(Arena* arena) const {
  arena->EmptyStash();
  absl::MutexLock lock(arena->pool_.mutex_);
  arena->pool_.idle_.push_back(arena);
}

MemoryPool::Loan MemoryPool::Borrow(const Account& account) {
  // Up to so many accounts can take turns without clearing each other's blocks.
  constexpr size_t kArenasToSpare = 8;
  absl::MutexLock lock(mutex_);
  // The arena that was used last is the likeliest to hold what the next run needs.
  const auto own = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Arena* arena) {
    return account.isolation() == Account::Isolation::kNone || arena->borrower_ == &account;
  });
  Arena* arena = nullptr;
  if (own == idle_.rend() && idle_.size() < kArenasToSpare) {
    arena = arenas_.emplace_back(std::make_unique<Arena>(*this, new_source_())).get();
  } else {
    const auto chosen = own == idle_.rend() ? idle_.begin() : std::prev(own.base());
    arena = *chosen;
    idle_.erase(chosen);
  }
  arena->borrower_ = &account;
  return Loan(arena);
}

// A source may wait for its device, so no borrower must have to wait for the source.
void MemoryPool::Trim() {
  absl::MutexLock lock(mutex_);
  for (Arena* arena : std::vector(idle_.rbegin(), idle_.rend())) {
    if (std::erase(idle_, arena) == 0) continue;
    mutex_.unlock();
    arena->Flush();
    arena->source().Trim();
    mutex_.lock();
    idle_.insert(idle_.begin(), arena);
  }
}

}  // namespace eddy::kernels
