#include "server/jobs/rounds.h"

#include <vector>

#include "gtest/gtest.h"

namespace eddy::server {
namespace {

absl::Time At(int seconds) { return absl::FromUnixSeconds(seconds); }

// Its round is complete with it, and the step is done at once.
void Finish(Rounds& rounds, Rounds::Ticket ticket, int seconds) {
  rounds.Accept(false, "", {}, At(seconds));
  rounds.Leave(ticket);
  rounds.Advance(At(seconds));
}

TEST(Rounds, OnlyAsManyComputeAsCouldBeAcceptedAndInTheirOrder) {
  Rounds rounds({.quorum = 2, .max_staleness = 1}, 0);
  std::vector<Rounds::Ticket> line;
  for (int i = 0; i < 6; ++i) line.push_back(rounds.Join(false, At(0)));
  for (int i = 5; i >= 0; --i) EXPECT_EQ(rounds.TrySeat(line[i], At(0)), i < 4) << i;
}

TEST(Rounds, AnyNumberOfStuckBatchesHoldAnotherUpForOneTimeOut) {
  Rounds rounds({.timeout = absl::Seconds(10)}, 0);
  for (int i = 0; i < 6; ++i) rounds.TrySeat(rounds.Join(false, At(0)), At(0));
  const Rounds::Ticket good = rounds.Join(false, At(1));
  EXPECT_FALSE(rounds.TrySeat(good, At(10)));
  EXPECT_TRUE(rounds.TrySeat(good, At(11)));
}

TEST(Rounds, ALineThatMovesKeepsItsOrderHoweverLongItIs) {
  Rounds rounds({.timeout = absl::Seconds(10)}, 0);
  std::vector<Rounds::Ticket> line;
  for (int i = 0; i < 6; ++i) line.push_back(rounds.Join(false, At(0)));
  for (int i = 0; i < 5; ++i) {
    EXPECT_TRUE(rounds.TrySeat(line[i], At(9 * i)));
    EXPECT_FALSE(rounds.TrySeat(line[5], At(9 * i + 8)));
    Finish(rounds, line[i], 9 * i + 9);
  }
}

TEST(Rounds, ABatchThatWasOvertakenIsWaitedFor) {
  for (const bool accumulates : {false, true}) {
    Rounds rounds({.max_staleness = 2}, 0);
    const Rounds::Ticket slow = rounds.Join(accumulates, At(0));
    ASSERT_TRUE(rounds.TrySeat(slow, At(0)));
    for (int i = 0; i < 3; ++i) {
      const Rounds::Ticket fast = rounds.Join(false, At(i));
      ASSERT_TRUE(rounds.TrySeat(fast, At(i)));
      Finish(rounds, fast, i);
    }
    ASSERT_TRUE(rounds.IsStale(0));
    rounds.Rejoin(slow, At(3));
    const Rounds::Ticket fast = rounds.Join(false, At(3));
    EXPECT_FALSE(rounds.TrySeat(fast, At(3)));
    EXPECT_TRUE(rounds.TrySeat(slow, At(3)));
    EXPECT_FALSE(rounds.TrySeat(fast, At(100)));
    rounds.Leave(slow);
    EXPECT_TRUE(rounds.TrySeat(fast, At(100)));
  }
}

}  // namespace
}  // namespace eddy::server
