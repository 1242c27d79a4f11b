#include "server/tenancy/scheduler.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/ir/error.h"

namespace eddy::server {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(5);
constexpr absl::Duration kTimeSlice = absl::Milliseconds(10);
// The watcher keeps ticking for a while after the last run, so that a stream of short calls never pays to wake it.
constexpr int kIdleTicks = 200;

// A time that no setting of the date can move.
absl::Duration Now() { return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch()); }

}  // namespace

// Busy shares differ by up to a round of all the permits, and one that has idled must come before them all.
Scheduler::Scheduler(int permits)
    : permits_(permits), credit_((2 * permits + 2) * kTimeSlice), watcher_([this] { Watch(); }) {}

Scheduler::~Scheduler() {
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
    wake_watcher_.Signal();
  }
  watcher_.join();
}

Scheduler::Standing Scheduler::StandingOf(const Share& share) {
  absl::MutexLock lock(mutex_);
  return {share.total_, std::ssize(share.fresh_.waiting) + std::ssize(share.lasting_.waiting)};
}

void Scheduler::Watch() {
  absl::MutexLock lock(mutex_);
  for (int idle_ticks = 0; !closing_;) {
    idle_ticks = std::exchange(busy_, false) || !runs_.empty() ? 0 : idle_ticks + 1;
    watcher_sleeps_ = idle_ticks >= kIdleTicks;
    wake_watcher_.WaitWithTimeout(&mutex_, watcher_sleeps_ ? absl::InfiniteDuration() : kTick);
    const absl::Duration now = Now();
    for (Run* run : runs_) Inspect(*run, now);
  }
}

void Scheduler::Inspect(Run& run, absl::Duration now) {
  if (run.stop_.ok()) Stop(run, run.liveness_());
  if (!run.has_permit_) return;
  Count(run, now);
  if (!wanting_.empty() && now - run.turn_began_ >= kTimeSlice) run.interrupted_.store(true, std::memory_order_relaxed);
}

// Does nothing without a reason.
void Scheduler::Stop(Run& run, absl::Status why) {
  if (why.ok() || !run.stop_.ok()) return;
  run.stop_ = std::move(why);
  run.interrupted_.store(true, std::memory_order_relaxed);
  run.turn_.Signal();
}

void Scheduler::Count(Run& run, absl::Duration now) {
  const absl::Duration time = now - std::exchange(run.counted_until_, now);
  for (absl::Duration* sum : {&run.computed_, &run.lane_->clock, &run.share_.clock_, &run.share_.total_}) *sum += time;
  foremost_ = std::max(foremost_, run.share_.clock_);
  if (run.computed_ <= run.limit_.length || !run.stop_.ok()) return;
  Stop(run, Error(Reason::kTimeLimit, "the work has computed for longer than ", absl::FormatDuration(run.limit_.length),
                  ", which is ", run.limit_.name));
}

void Scheduler::Enqueue(Run& run) {
  Share& share = run.share_;
  if (share.fresh_.waiting.empty() && share.lasting_.waiting.empty()) wanting_.push_back(&share);
  run.lane_ = run.computed_ < kTimeSlice ? &share.fresh_ : &share.lasting_;
  run.lane_->waiting.push_back(&run);
  share.clock_ = std::max(share.clock_, foremost_ - credit_);
  run.lane_->clock = std::max(run.lane_->clock, std::max(share.fresh_.clock, share.lasting_.clock) - credit_);
}

void Scheduler::Dequeue(Run& run) {
  run.lane_->waiting.erase(std::ranges::find(run.lane_->waiting, &run));
  if (run.share_.fresh_.waiting.empty() && run.share_.lasting_.waiting.empty()) std::erase(wanting_, &run.share_);
}

void Scheduler::TakeBackPermit(Run& run) {
  if (!std::exchange(run.has_permit_, false)) return;
  Count(run, Now());
  std::erase(holders_, &run);
}

void Scheduler::GrantPermits() {
  while (holders_.size() < permits_ && !wanting_.empty()) {
    const Share& share = **std::ranges::min_element(wanting_, {}, &Share::clock_);
    const bool is_fresh =
        share.lasting_.waiting.empty() || (!share.fresh_.waiting.empty() && share.fresh_.clock <= share.lasting_.clock);
    Run& next = *(is_fresh ? share.fresh_ : share.lasting_).waiting.front();
    Dequeue(next);
    holders_.push_back(&next);
    next.has_permit_ = true;
    next.turn_began_ = next.counted_until_ = Now();
    next.turn_.Signal();
  }
}

void Scheduler::MakeWayFor(const Run& run) {
  Run* furthest = nullptr;
  absl::Duration greatest_lead = kTimeSlice;
  for (Run* holder : holders_) {
    const absl::Duration lead = &holder->share_ == &run.share_ ? holder->lane_->clock - run.lane_->clock
                                                               : holder->share_.clock_ - run.share_.clock_;
    if (lead <= greatest_lead || holder->interrupted_.load(std::memory_order_relaxed)) continue;
    furthest = holder;
    greatest_lead = lead;
  }
  if (furthest != nullptr) furthest->interrupted_.store(true, std::memory_order_relaxed);
}

absl::Status Scheduler::AwaitPermit(Run& run) {
  if (run.stop_.ok()) Enqueue(run);
  GrantPermits();
  if (run.has_permit_ || !run.stop_.ok()) return run.stop_;
  MakeWayFor(run);
  while (!run.has_permit_ && run.stop_.ok()) run.turn_.Wait(&mutex_);
  if (!run.has_permit_) Dequeue(run);
  if (run.stop_.ok()) Stop(run, run.liveness_());
  return run.stop_;
}

Scheduler::Run::Run(Scheduler& scheduler, Share& share, Liveness liveness)
    : scheduler_(scheduler), share_(share), liveness_(std::move(liveness)), lane_(&share.fresh_) {
  absl::MutexLock lock(scheduler_.mutex_);
  scheduler_.runs_.insert(this);
  scheduler_.busy_ = true;
  if (std::exchange(scheduler_.watcher_sleeps_, false)) scheduler_.wake_watcher_.Signal();
}

Scheduler::Run::~Run() {
  absl::MutexLock lock(scheduler_.mutex_);
  scheduler_.TakeBackPermit(*this);
  scheduler_.GrantPermits();
  scheduler_.runs_.erase(this);
}

absl::Status Scheduler::Run::Acquire(TimeLimit limit) {
  absl::Status liveness = liveness_();
  absl::MutexLock lock(scheduler_.mutex_);
  limit_ = limit;
  scheduler_.Stop(*this, std::move(liveness));
  return has_permit_ ? stop_ : scheduler_.AwaitPermit(*this);
}

void Scheduler::Run::Release() {
  absl::MutexLock lock(scheduler_.mutex_);
  scheduler_.TakeBackPermit(*this);
  scheduler_.GrantPermits();
}

absl::Status Scheduler::Run::Attend() {
  absl::MutexLock lock(scheduler_.mutex_);
  EDDY_RETURN_IF_ERROR(stop_);
  interrupted_.store(false, std::memory_order_relaxed);
  if (!has_permit_) return absl::OkStatus();
  scheduler_.TakeBackPermit(*this);
  return scheduler_.AwaitPermit(*this);
}

}  // namespace eddy::server
