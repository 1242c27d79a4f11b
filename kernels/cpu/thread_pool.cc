#include "kernels/cpu/thread_pool.h"

#include <emmintrin.h>

#include <algorithm>
#include <chrono>

namespace eddy::kernels::cpu {
namespace {

// About what it costs to sleep and be woken, and enough to bridge the small ops between two large ones.
constexpr std::chrono::microseconds kSpinTime(60);

uint32_t AwaitChange(const std::atomic<uint32_t>& word, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (true) {
    for (int spin = 0; spin < 16; ++spin) {
      if (const uint32_t now = word.load(); now != old) return now;
      _mm_pause();
    }
    if (std::chrono::steady_clock::now() > deadline) word.wait(old);
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(std::max(threads, 1)) {
  for (int slot = 1; slot < threads; ++slot) workers_.emplace_back(&ThreadPool::Serve, this, slot);
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++job_number_;
  job_number_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

bool ThreadPool::TryRun(int64_t count, Task task) {
  if (workers_.empty() || busy_.exchange(true, std::memory_order_acquire)) return false;
  for (int slot = 0; slot < threads(); ++slot) {
    shares_[slot].next.store(count * slot / threads(), std::memory_order_relaxed);
    shares_[slot].end = count * (slot + 1) / threads();
  }
  task_ = &task;
  members_ = kOpen;
  ++job_number_;
  job_number_.notify_all();
  Drain(0);
  for (uint32_t left = members_ -= kOpen; left != 0;) left = AwaitChange(members_, left);
  busy_.store(false, std::memory_order_release);
  return true;
}

void ThreadPool::Serve(int slot) {
  for (uint32_t seen = 0;;) {
    seen = AwaitChange(job_number_, seen);
    if (stopping_) return;
    if (!Join()) continue;
    Drain(slot);
    if (--members_ == 0) members_.notify_all();
  }
}

bool ThreadPool::Join() {
  for (uint32_t members = members_; (members & kOpen) != 0;) {
    if (members_.compare_exchange_weak(members, members + 1)) return true;
  }
  return false;
}

void ThreadPool::Drain(int slot) {
  for (int turn = 0; turn < threads(); ++turn) {
    Share& share = shares_[(slot + turn) % threads()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) (*task_)(index, slot);
    }
  }
}

}  // namespace eddy::kernels::cpu
