#include "server/scheduler.h"

#include <utility>

#include "absl/time/clock.h"
#include "core/ir/error.h"

namespace eddy::server {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(5);
constexpr absl::Duration kTimeSlice = absl::Milliseconds(10);
// The watcher keeps ticking for a while after the last run, so that a stream of short calls never pays to wake it.
constexpr int kIdleTicks = 200;

}  // namespace

Scheduler::Scheduler(int permits) : free_permits_(permits), watcher_([this] { Watch(); }) {}

Scheduler::~Scheduler() {
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
    wake_watcher_.Signal();
  }
  watcher_.join();
}

void Scheduler::Watch() {
  absl::MutexLock lock(mutex_);
  for (int idle_ticks = 0; !closing_;) {
    idle_ticks = std::exchange(busy_, false) || !runs_.empty() ? 0 : idle_ticks + 1;
    watcher_sleeps_ = idle_ticks >= kIdleTicks;
    wake_watcher_.WaitWithTimeout(&mutex_, watcher_sleeps_ ? absl::InfiniteDuration() : kTick);
    const absl::Time now = absl::Now();
    for (Run* run : runs_) Inspect(*run, now);
  }
}

void Scheduler::Inspect(Run& run, absl::Time now) {
  if (!run.stop_.ok()) return;
  run.stop_ = run.liveness_();
  if (!run.stop_.ok()) run.turn_.Signal();
  const bool overdue = run.has_permit_ && !waiting_.empty() && now - run.since_ >= kTimeSlice;
  if (overdue || !run.stop_.ok()) run.interrupted_.store(true, std::memory_order_relaxed);
}

absl::Status Scheduler::AwaitPermit(Run& run) {
  if (!run.stop_.ok() || run.has_permit_) return run.stop_;
  if (free_permits_ > 0) {
    --free_permits_;
    run.has_permit_ = true;
  } else {
    waiting_.push_back(&run);
    while (!run.has_permit_ && run.stop_.ok()) run.turn_.Wait(&mutex_);
    if (!run.has_permit_) std::erase(waiting_, &run);
  }
  run.since_ = absl::Now();
  return run.stop_;
}

void Scheduler::PassOnPermit(Run& run) {
  if (!std::exchange(run.has_permit_, false)) return;
  if (waiting_.empty()) {
    ++free_permits_;
    return;
  }
  Run& next = *waiting_.front();
  waiting_.pop_front();
  next.has_permit_ = true;
  next.since_ = absl::Now();
  next.turn_.Signal();
}

Scheduler::Run::Run(Scheduler& scheduler, Liveness liveness) : scheduler_(scheduler), liveness_(std::move(liveness)) {
  absl::MutexLock lock(scheduler_.mutex_);
  scheduler_.runs_.insert(this);
  scheduler_.busy_ = true;
  if (std::exchange(scheduler_.watcher_sleeps_, false)) scheduler_.wake_watcher_.Signal();
}

Scheduler::Run::~Run() {
  absl::MutexLock lock(scheduler_.mutex_);
  scheduler_.PassOnPermit(*this);
  scheduler_.runs_.erase(this);
}

absl::Status Scheduler::Run::Acquire() {
  absl::MutexLock lock(scheduler_.mutex_);
  return scheduler_.AwaitPermit(*this);
}

void Scheduler::Run::Release() {
  absl::MutexLock lock(scheduler_.mutex_);
  scheduler_.PassOnPermit(*this);
}

absl::Status Scheduler::Run::Attend() {
  absl::MutexLock lock(scheduler_.mutex_);
  EDDY_RETURN_IF_ERROR(stop_);
  interrupted_.store(false, std::memory_order_relaxed);
  if (!has_permit_) return absl::OkStatus();
  scheduler_.PassOnPermit(*this);
  return scheduler_.AwaitPermit(*this);
}

}  // namespace eddy::server
