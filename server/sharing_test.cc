// The scheduler, the handle store and the replay cache. The tests under tests/service use them through gRPC.
#include <atomic>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "gtest/gtest.h"
#include "server/handle_store.h"
#include "server/replay_cache.h"
#include "server/scheduler.h"

namespace eddy::server {
namespace {

using std::chrono::hours;

absl::Status Alive() { return absl::OkStatus(); }

TEST(Scheduler, EndlessRunsAllGetTurnsButNeverMoreThanThePermitsAtOnce) {
  constexpr int kRuns = 5;
  Scheduler scheduler(2);
  std::atomic<int> computing = 0, started = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < kRuns; ++i) {
    threads.emplace_back([&] {
      Scheduler::Run run(scheduler, Alive);
      ASSERT_EQ(run.Acquire(), absl::OkStatus());
      for (++started; started < kRuns;) {
        EXPECT_LE(++computing, 2);
        --computing;
        ASSERT_EQ(run.Poll(), absl::OkStatus());
      }
    });
  }
}

TEST(Scheduler, ARunWhoseCallerHasGoneNeverGetsAPermit) {
  Scheduler scheduler(1);
  Scheduler::Run holder(scheduler, Alive);
  ASSERT_EQ(holder.Acquire(), absl::OkStatus());
  Scheduler::Run late(scheduler, [] { return absl::DeadlineExceededError("late"); });
  EXPECT_EQ(late.Acquire(), absl::DeadlineExceededError("late"));
  EXPECT_EQ(late.Poll(), absl::DeadlineExceededError("late"));
  holder.Release();
  EXPECT_EQ(Scheduler::Run(scheduler, Alive).Acquire(), absl::OkStatus());
}

TEST(HandleStore, AHandleIsItsOwnersAloneAndEndsWithItsLease) {
  kernels::Account account(1 << 20);
  HandleStore store(hours(1));
  const std::string handle = store.Add("owner", StoredValue{}, account).value();
  EXPECT_EQ(store.Find<StoredValue>("other", handle).status().code(), absl::StatusCode::kNotFound);
  EXPECT_EQ(store.Find<StoredProgram>("owner", handle).status().code(), absl::StatusCode::kInvalidArgument);
  store.Release("other", handle);
  store.Expire(HandleStore::Clock::now());
  EXPECT_TRUE(store.Renew("owner", handle));
  store.Expire(HandleStore::Clock::now() + hours(1));
  EXPECT_FALSE(store.Renew("owner", handle));
  EXPECT_EQ(account.used(), 0);
}

class ReplayCacheTest : public testing::Test {
 protected:
  absl::StatusOr<std::string> Ask(std::string_view owner, std::string_view id, uint64_t content = 0) {
    return cache_.Once(owner, id, content, Alive, [&] { return std::to_string(++answers_); });
  }

  ReplayCache cache_{hours(1), 2000};
  int answers_ = 0;
};

TEST_F(ReplayCacheTest, ARepeatGetsTheFirstAnswerOnlyForTheSameOwnerAndContent) {
  EXPECT_EQ(*Ask("a", "id"), "1");
  EXPECT_EQ(*Ask("a", "id"), "1");
  EXPECT_EQ(*Ask("b", "id"), "2");
  EXPECT_EQ(Ask("a", "id", 1).status().code(), absl::StatusCode::kAlreadyExists);
}

TEST_F(ReplayCacheTest, AFailureIsNotKept) {
  EXPECT_FALSE(cache_.Once("a", "id", 0, Alive, [] { return absl::AbortedError(""); }).ok());
  EXPECT_EQ(*Ask("a", "id"), "1");
}

TEST_F(ReplayCacheTest, AnswersAreForgottenByAgeAndByBulk) {
  EXPECT_EQ(*Ask("a", "old"), "1");
  cache_.Expire(ReplayCache::Clock::now() + hours(1));
  EXPECT_EQ(*Ask("a", "old"), "2");
  for (int i = 0; i < 98; ++i) ASSERT_TRUE(Ask("a", std::to_string(i)).ok());
  EXPECT_EQ(*Ask("a", "97"), "100");
  EXPECT_EQ(*Ask("a", "old"), "101");
}

TEST_F(ReplayCacheTest, ARepeatWaitsForTheFirstRequest) {
  absl::Notification begun, repeated;
  const std::jthread first([&] {
    const auto slow = [&] {
      begun.Notify();
      repeated.WaitForNotification();
      return std::string("first");
    };
    EXPECT_TRUE(cache_.Once("a", "id", 0, Alive, slow).ok());
  });
  begun.WaitForNotification();
  const Liveness waiting = [&] {
    if (!repeated.HasBeenNotified()) repeated.Notify();
    return absl::OkStatus();
  };
  EXPECT_EQ(*cache_.Once("a", "id", 0, waiting, [] { return std::string("second"); }), "first");
}

}  // namespace
}  // namespace eddy::server
