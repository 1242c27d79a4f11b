#include "server/tenancy/scheduler.h"

#include <atomic>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace eddy::server {
namespace {

absl::Status StillWanted() { return absl::OkStatus(); }

// Returns once the share, which holds a permit, has had so much time.
void ComputeFor(Scheduler& scheduler, Scheduler::Share& share, absl::Duration time) {
  while (scheduler.StandingOf(share).computed < time) std::this_thread::yield();
}

TEST(Scheduler, EndlessRunsAllGetTurnsButNeverMoreThanThePermitsAtOnce) {
  constexpr int kRuns = 5;
  Scheduler::Share share;
  Scheduler scheduler(2);
  std::atomic<int> computing = 0, started = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < kRuns; ++i) {
    threads.emplace_back([&] {
      Scheduler::Run run(scheduler, share, StillWanted);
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
  Scheduler::Share share;
  Scheduler scheduler(1);
  Scheduler::Run expired(scheduler, share, [] { return absl::CancelledError("gone"); });
  EXPECT_EQ(expired.Acquire(), absl::CancelledError("gone"));
  Scheduler::Run holder(scheduler, share, StillWanted);
  ASSERT_EQ(holder.Acquire(), absl::OkStatus());
  std::atomic<int> questions = 0;
  Scheduler::Run late(scheduler, share,
                      [&] { return ++questions < 3 ? StillWanted() : absl::DeadlineExceededError("late"); });
  EXPECT_EQ(late.Acquire(), absl::DeadlineExceededError("late"));
  EXPECT_EQ(late.Poll(), absl::DeadlineExceededError("late"));
  holder.Release();
  EXPECT_EQ(Scheduler::Run(scheduler, share, StillWanted).Acquire(), absl::OkStatus());
}

TEST(Scheduler, ARunIsStoppedAtItsTimeLimit) {
  Scheduler::Share share;
  Scheduler scheduler(1);
  Scheduler::Run run(scheduler, share, StillWanted);
  absl::Status status = run.Acquire({absl::Milliseconds(20), "the test's limit"});
  while (status.ok()) status = run.Poll();
  EXPECT_EQ(status.message(), "the work has computed for longer than 20ms, which is the test's limit");
  EXPECT_GT(scheduler.StandingOf(share).computed, absl::Milliseconds(20));
}

// Runs queue one after another behind a holder, and note in which order they get the one permit.
class OrderTest : public testing::Test {
 protected:
  void Queue(Scheduler::Run& run, Scheduler::Share& share, char mark) {
    const int64_t before = scheduler_.StandingOf(share).waiting;
    threads_.emplace_back([this, &run, mark] {
      EXPECT_EQ(run.Acquire(), absl::OkStatus());
      order_ += mark;
      run.Release();
    });
    while (scheduler_.StandingOf(share).waiting == before) std::this_thread::yield();
  }

  std::string OrderAfter(Scheduler::Run& holder) {
    holder.Release();
    threads_.clear();
    return order_;
  }

  Scheduler::Share greedy_, modest_;
  Scheduler scheduler_{1};
  std::string order_;
  std::vector<std::jthread> threads_;
};

TEST_F(OrderTest, AShareThatHasHadLessGoesFirstAndInterruptsTheOther) {
  Scheduler::Run holder(scheduler_, greedy_, StillWanted), a(scheduler_, greedy_, StillWanted),
      b(scheduler_, greedy_, StillWanted), late(scheduler_, modest_, StillWanted);
  ASSERT_EQ(holder.Acquire(), absl::OkStatus());
  ComputeFor(scheduler_, greedy_, absl::Milliseconds(50));
  EXPECT_FALSE(holder.interrupted());
  Queue(late, modest_, 'm');
  EXPECT_TRUE(holder.interrupted());
  Queue(a, greedy_, 'a');
  Queue(b, greedy_, 'b');
  EXPECT_EQ(OrderAfter(holder), "mab");
}

TEST_F(OrderTest, AShareThatComesLastStillGoesBeforeTheQueueOfOneThatHasHadMore) {
  Scheduler::Run holder(scheduler_, greedy_, StillWanted), a(scheduler_, greedy_, StillWanted),
      late(scheduler_, modest_, StillWanted);
  ASSERT_EQ(holder.Acquire(), absl::OkStatus());
  ComputeFor(scheduler_, greedy_, absl::Milliseconds(50));
  Queue(a, greedy_, 'a');
  Queue(late, modest_, 'm');
  EXPECT_EQ(OrderAfter(holder), "ma");
}

TEST_F(OrderTest, WithinAShareANewRunGoesBeforeOneThatHasLasted) {
  Scheduler::Run lasting(scheduler_, greedy_, StillWanted), holder(scheduler_, modest_, StillWanted),
      fresh(scheduler_, greedy_, StillWanted);
  ASSERT_EQ(lasting.Acquire(), absl::OkStatus());
  ComputeFor(scheduler_, greedy_, absl::Milliseconds(10));
  lasting.Release();
  const absl::Duration first_turn = scheduler_.StandingOf(greedy_).computed;
  ASSERT_EQ(lasting.Acquire(), absl::OkStatus());
  ComputeFor(scheduler_, greedy_, 3 * first_turn);
  lasting.Release();
  ASSERT_EQ(holder.Acquire(), absl::OkStatus());
  Queue(lasting, greedy_, 'l');
  Queue(fresh, greedy_, 'f');
  EXPECT_EQ(OrderAfter(holder), "fl");
}

}  // namespace
}  // namespace eddy::server
