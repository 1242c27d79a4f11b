#include "kernels/memory.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "gtest/gtest.h"

namespace eddy::kernels {
namespace {

TEST(Memory, AChargeCoversTheBytesAndWastesLittle) {
  Account account(int64_t{1} << 40);
  MemoryPool pool(NewHostMemory, 0);
  const MemoryPool::Loan arena = pool.Borrow(account);
  for (int64_t bytes = 1; bytes < int64_t{1} << 29; bytes += bytes / 7 + 1) {
    const Buffer buffer = arena->Allocate(bytes, account).value();
    static_cast<char*>(buffer.address())[bytes - 1] = 1;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.address()) % 64, 0);
    EXPECT_GE(account.used(), bytes);
    EXPECT_LE(account.used(), bytes + bytes / 8 + 192);
  }
  EXPECT_EQ(account.used(), 0);
}

TEST(Memory, ARefusedAllocationChargesNothing) {
  Account account(1000);
  MemoryPool pool(NewHostMemory, 0);
  EXPECT_EQ(pool.Borrow(account)->Allocate(1001, account).status().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(account.used(), 0);
}

TEST(Memory, WhatARunKeepsForItselfNeverCausesARefusalAndIsRefundedAtItsEnd) {
  Account account(10'000);
  MemoryPool pool(NewHostMemory, 1 << 20);
  {
    const MemoryPool::Loan arena = pool.Borrow(account);
    const Confinement confinement;
    const void* first = arena->Allocate(6000, account)->address();
    EXPECT_GE(account.used(), 6000);
    EXPECT_EQ(arena->Allocate(6000, account)->address(), first);
    EXPECT_EQ(arena->Allocate(8000, account).status(), absl::OkStatus());
  }
  EXPECT_EQ(account.used(), 0);
}

TEST(Memory, ABlockThatIsReleasedFromItsConfinementIsCountedRightlyOnTwoThreads) {
  Account account(1 << 20);
  MemoryPool pool(NewHostMemory, 1 << 20);
  const MemoryPool::Loan arena = pool.Borrow(account);
  const Confinement confinement;
  const Buffer buffer = arena->Allocate(64, account).value();
  Confinement::Release();
  const auto copy = [&] {
    for (int round = 0; round < 1000; ++round) EXPECT_FALSE(std::vector<Buffer>(1000, buffer).back().unique());
  };
  std::thread other(copy);
  copy();
  other.join();
  EXPECT_TRUE(buffer.unique());
}

TEST(Memory, AFreedBlockIsReusedByALaterRunUntilTheCacheIsTrimmed) {
  Account account(1 << 20);
  MemoryPool pool(NewHostMemory, 1 << 20);
  const void* first = pool.Borrow(account)->Allocate(4000, account)->address();
  EXPECT_EQ(pool.Borrow(account)->Allocate(4001, account)->address(), first);
  EXPECT_EQ(pool.cached_bytes(), 4096 + 4096) << "the block, and the page that it may keep resident";
  pool.Trim();
  EXPECT_EQ(pool.cached_bytes(), 0);
}

TEST(Memory, AShareIsHeldToItsOwnLimitAndToTheWholes) {
  Account whole(100), first(60, whole, Account::Isolation::kNone), second(60, whole, Account::Isolation::kNone);
  EXPECT_TRUE(absl::StrContains(first.Charge(61).message(), "tenant's memory quota of 60"));
  ASSERT_TRUE(first.Charge(60).ok());
  EXPECT_TRUE(absl::StrContains(second.Charge(41).message(), "memory limit of 100"));
  EXPECT_EQ(second.used(), 0);
  first.Refund(60);
  EXPECT_TRUE(second.Charge(41).ok());
  EXPECT_EQ(whole.used(), 41);
}

TEST(Memory, AnIsolatedAccountNeverSeesWhatAnotherWrote) {
  for (const int64_t bytes : {4096, 4 << 20}) {
    Account whole(1 << 30), writer(1 << 30, whole, Account::Isolation::kCleared),
        reader(1 << 30, whole, Account::Isolation::kCleared);
    MemoryPool pool(NewHostMemory, 1 << 30);
    const MemoryPool::Loan arena = pool.Borrow(writer);
    auto* written = static_cast<char*>(std::memset(arena->Allocate(bytes, writer)->address(), 7, bytes));
    const Buffer buffer = arena->Allocate(bytes, reader).value();
    ASSERT_EQ(buffer.address(), written);
    EXPECT_EQ(std::count(written, written + bytes, 0), bytes);
  }
}

TEST(Memory, TheCacheKeepsWithinItsLimit) {
  Account account(1 << 20);
  MemoryPool pool(NewHostMemory, 20'000);
  std::vector<Buffer> buffers;
  for (int i = 0; i < 10; ++i) buffers.push_back(pool.Borrow(account)->Allocate(4096, account).value());
  buffers.clear();
  // Each counts with a page more.
  EXPECT_EQ(pool.cached_bytes(), 2 * (4096 + 4096));
}

TEST(Memory, TheCacheGivesWayOnceItAndWhatIsInUsePassTheLimit) {
  Account whole(100'000), share(100'000, whole, Account::Isolation::kNone);
  MemoryPool pool(NewHostMemory, 1 << 20);
  const MemoryPool::Loan arena = pool.Borrow(share);
  ASSERT_EQ(arena->Allocate(32'768, share).status(), absl::OkStatus());
  const Buffer first = arena->Allocate(40'000, share).value();
  EXPECT_GE(pool.cached_bytes(), 32'768);
  const Buffer second = arena->Allocate(40'000, share).value();
  EXPECT_EQ(pool.cached_bytes(), 0);
}

TEST(Memory, BlocksComeBackFromOtherThreadsWhileTheArenaIsInUse) {
  Account account(1 << 30);
  MemoryPool pool(NewHostMemory, 1 << 30);
  const MemoryPool::Loan arena = pool.Borrow(account);
  std::jthread freeing;
  for (int round = 0; round < 100; ++round) {
    std::vector<Buffer> buffers;
    for (int i = 0; i < 1000; ++i)
      *static_cast<int*>(buffers.emplace_back(arena->Allocate(64, account).value()).address()) = i;
    for (int i = 0; i < 1000; ++i) ASSERT_EQ(*static_cast<int*>(buffers[i].address()), i);
    freeing = std::jthread([buffers = std::move(buffers)]() mutable { buffers.clear(); });
  }
  freeing.join();
  EXPECT_EQ(account.used(), 0);
}

}  // namespace
}  // namespace eddy::kernels
