// Quotas, the handle store and the replay cache. The tests under tests/service use them through gRPC.
#include <thread>

#include "absl/synchronization/notification.h"
#include "gtest/gtest.h"
#include "server/tenancy/handle_store.h"
#include "server/tenancy/quota.h"
#include "server/tenancy/replay_cache.h"

namespace eddy::server {
namespace {

using std::chrono::hours;

absl::Status Alive() { return absl::OkStatus(); }

TEST(Quota, ATenantIsHeldToItsOwnLimitAndToTheServers) {
  Quota::Whole whole = {"hats", "--max_hats", 5};
  Quota first(whole), second(whole);
  first.set_limit(3);
  absl::StatusOr<Quota::Claim> three = first.Take(3);
  EXPECT_EQ(first.Take().status().message(), "this would pass the tenant's quota of 3 hats");
  EXPECT_EQ(second.Take(3).status().message(), "this would pass the server's limit of 5 hats (--max_hats)");
  EXPECT_EQ(second.used(), 0);
  EXPECT_TRUE(second.Admit({.own = 2, .all = 2}).ok());
  EXPECT_FALSE(second.Admit({.own = 2, .all = 3}).ok());
  EXPECT_FALSE(first.Admit({.own = 1, .all = 1}).ok());
  three = Quota::Claim();
  EXPECT_TRUE(second.Take(5).ok());
}

TEST(HandleStore, AHandleCountsUntilItsLeaseEnds) {
  kernels::Account account(1 << 20);
  Quota::Whole whole = {"handles", "--max_handles", 1};
  Quota quota(whole);
  HandleStore store(hours(1), quota, account);
  const std::string handle = store.Add(StoredValue{}).value();
  EXPECT_EQ(store.Add(StoredValue{}).status().code(), absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(store.Find<StoredProgram>(handle).status().code(), absl::StatusCode::kInvalidArgument);
  store.Expire(HandleStore::Clock::now());
  EXPECT_TRUE(store.Renew(handle));
  store.Expire(HandleStore::Clock::now() + hours(1));
  EXPECT_FALSE(store.Renew(handle));
  EXPECT_EQ(account.used(), 0);
  EXPECT_EQ(quota.used(), 0);
}

class ReplayCacheTest : public testing::Test {
 protected:
  ReplayCacheTest() { cache_.SetCapacity(2000); }

  absl::StatusOr<std::string> Ask(std::string_view id, uint64_t content = 0) {
    return cache_.Once(id, content, Alive, [&] { return std::to_string(++answers_); });
  }

  ReplayCache cache_{hours(1)};
  int answers_ = 0;
};

TEST_F(ReplayCacheTest, ARepeatGetsTheFirstAnswerOnlyForTheSameIdAndContent) {
  EXPECT_EQ(*Ask("id"), "1");
  EXPECT_EQ(*Ask("id"), "1");
  EXPECT_EQ(*Ask("other"), "2");
  EXPECT_EQ(Ask("id", 1).status().code(), absl::StatusCode::kAlreadyExists);
}

TEST_F(ReplayCacheTest, AFailureIsNotKept) {
  EXPECT_FALSE(cache_.Once("id", 0, Alive, [] { return absl::AbortedError(""); }).ok());
  EXPECT_EQ(*Ask("id"), "1");
}

TEST_F(ReplayCacheTest, AnswersAreForgottenByAgeAndByBulk) {
  EXPECT_EQ(*Ask("old"), "1");
  cache_.Expire(ReplayCache::Clock::now() + hours(1));
  EXPECT_EQ(*Ask("old"), "2");
  for (int i = 0; i < 98; ++i) ASSERT_TRUE(Ask(std::to_string(i)).ok());
  EXPECT_EQ(*Ask("97"), "100");
  EXPECT_EQ(*Ask("old"), "101");
}

TEST_F(ReplayCacheTest, ARepeatWaitsForTheFirstRequest) {
  absl::Notification begun, repeated;
  const std::jthread first([&] {
    const auto slow = [&] {
      begun.Notify();
      repeated.WaitForNotification();
      return std::string("first");
    };
    EXPECT_TRUE(cache_.Once("id", 0, Alive, slow).ok());
  });
  begun.WaitForNotification();
  const Liveness waiting = [&] {
    if (!repeated.HasBeenNotified()) repeated.Notify();
    return absl::OkStatus();
  };
  EXPECT_EQ(*cache_.Once("id", 0, waiting, [] { return std::string("second"); }), "first");
}

}  // namespace
}  // namespace eddy::server
