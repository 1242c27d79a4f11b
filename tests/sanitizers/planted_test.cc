// The sanitizers, as they are set up here, report faults that are planted for them.
#include <limits>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "gtest/gtest.h"
#include "kernels/memory.h"

namespace eddy {
namespace {

#if __has_feature(thread_sanitizer)

// What two threads make of 0 if each adds 1 under such a lock.
template <typename Lock>
int CountUnder(bool share_the_mutex) {
  absl::Mutex first, second;
  volatile int count = 0;
  const auto add = [&](absl::Mutex* mutex) {
    const Lock lock(*mutex);
    count = count + 1;
  };
  std::thread one(add, &first), other(add, share_the_mutex ? &first : &second);
  one.join();
  other.join();
  return count;
}

TEST(ThreadSanitizer, ReportsWritesUnderDifferentLocks) {
  EXPECT_DEATH(CountUnder<absl::MutexLock>(false), "data race");
}
TEST(ThreadSanitizer, ReportsWritesUnderAReadersLock) {
  EXPECT_DEATH(CountUnder<absl::ReaderMutexLock>(true), "data race");
}
TEST(ThreadSanitizer, AcceptsWritesUnderOneLock) { EXPECT_EQ(CountUnder<absl::MutexLock>(true), 2); }

#else

class AddressSanitizer : public testing::Test {
 protected:
  static void Write(void* address, int offset) { static_cast<volatile char*>(address)[offset] = 1; }

  kernels::Account account_{1 << 20};
  kernels::MemoryPool pool_{kernels::NewHostMemory, 1 << 20};
  kernels::MemoryPool::Loan arena_ = pool_.Borrow(account_);
};

TEST_F(AddressSanitizer, ReportsAWritePastABuffer) {
  const kernels::Buffer buffer = *arena_->Allocate(1100, account_);
  Write(buffer.address(), 1099);
  EXPECT_DEATH(Write(buffer.address(), 1100), "AddressSanitizer");
}

TEST_F(AddressSanitizer, ReportsAWriteToABufferThatIsKeptForReuse) {
  void* const address = arena_->Allocate(64, account_)->address();
  EXPECT_DEATH(Write(address, 0), "AddressSanitizer");
}

TEST(UndefinedBehaviorSanitizer, ReportsSignedOverflow) {
  volatile int64_t most = std::numeric_limits<int64_t>::max();
  EXPECT_DEATH(most = most + 1, "signed integer overflow");
}

#endif

}  // namespace
}  // namespace eddy
