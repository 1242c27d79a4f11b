#include "kernels/cpu/jit/compiler.h"

#include <algorithm>

#include "absl/log/log.h"
#include "core/ir/error.h"

namespace eddy::kernels::cpu {
namespace {

// Machine code is shorter than its text, but it and its constants each start a page.
int64_t Bytes(const Source& source) { return 2 * std::ssize(source.text) + 8192; }

}  // namespace

absl::StatusOr<const Code*> Compilation::Find(Tier tier, RunControl& control) const {
  if (tier != Tier::kCompiled) return done_.HasBeenNotified() && code_.ok() ? code_->get() : nullptr;
  while (!done_.HasBeenNotified()) {
    is_awaited_.store(true, std::memory_order_relaxed);
    EDDY_RETURN_IF_ERROR(control.Poll());
    done_.WaitForNotificationWithTimeout(absl::Milliseconds(2));
  }
  if (!code_.ok()) return code_.status();
  return code_->get();
}

Compiler::~Compiler() {
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
    wake_.Signal();
  }
  worker_.join();
}

std::shared_ptr<const Compilation> Compiler::Request(Source source) {
  if (source.text.size() > kLongestSource) return nullptr;
  absl::MutexLock lock(mutex_);
  if (const auto found = known_.find(source.text); found != known_.end()) {
    const auto& [compilation, place] = found->second;
    if (place != cache_.end()) cache_.splice(cache_.begin(), cache_, place);
    return compilation.lock();
  }
  absl::StatusOr<Reservation> reservation = Reservation::Make(account_, Bytes(source));
  if (!reservation.ok()) return nullptr;
  const Entry& entry = queue_.emplace_back(std::make_shared<Compilation>(std::move(source), *std::move(reservation)));
  known_[entry->source_.text] = {entry, cache_.end()};
  wake_.Signal();
  return entry;
}

Compiler::Entry Compiler::Next() {
  absl::MutexLock lock(mutex_);
  while (!closing_) {
    if (queue_.empty()) {
      wake_.Wait(&mutex_);
      continue;
    }
    auto next = std::ranges::find_if(queue_, [](const Entry& queued) { return queued->is_awaited_.load(); });
    if (next == queue_.end()) next = queue_.begin();
    Entry entry = std::move(*next);
    queue_.erase(next);
    if (entry.use_count() > 1) return entry;
    known_.erase(entry->source_.text);
  }
  return nullptr;
}

void Compiler::Remember(const Entry& entry) {
  absl::MutexLock lock(mutex_);
  known_.at(entry->source_.text).second = cache_.insert(cache_.begin(), entry);
  for (cached_ += Bytes(entry->source_); cached_ > cache_bytes_; cache_.pop_back()) {
    cached_ -= Bytes(cache_.back()->source_);
    known_.erase(cache_.back()->source_.text);
  }
}

void Compiler::Work() {
  absl::StatusOr<std::unique_ptr<Linker>> linker = nullptr;
  while (const Entry entry = Next()) {
    if (linker.ok() && *linker == nullptr) linker = Linker::Make();
    entry->code_ = linker.ok() ? (*linker)->Link(entry->source_) : linker.status();
    if (!entry->code_.ok())
      LOG(ERROR) << "a compilation failed, and its code stays interpreted: " << entry->code_.status();
    Remember(entry);
    entry->done_.Notify();
  }
}

}  // namespace eddy::kernels::cpu
