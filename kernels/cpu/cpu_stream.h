// The stream of the CPU device, which does all work at once, and the way that kernels divide theirs.
#ifndef EDDY_KERNELS_CPU_CPU_STREAM_H_
#define EDDY_KERNELS_CPU_CPU_STREAM_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "kernels/cpu/packed_weights.h"
#include "kernels/cpu/products_ahead.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/waiting_products.h"
#include "kernels/device.h"

namespace eddy::kernels::cpu {

class OneDnn;

// Work is counted in units of one element of a vectorised addition, which is a quarter of a nanosecond or less.
// Below this much, work is not worth sharing.
inline constexpr int64_t kLeastSharedCost = int64_t{1} << 16;
// What one thread does between two polls. It leaves a wide margin for cache misses, page faults and denormals.
inline constexpr int64_t kCostPerPoll = int64_t{1} << 22;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The size of the fewest equal parts of at most `limit` that cover `size`, which is positive.
constexpr int64_t EvenPart(int64_t size, int64_t limit) {
  return size <= limit ? size : CeilDiv(size, CeilDiv(size, limit));
}

// The thread that some items of a ForEach are given to.
class Worker {
 public:
  // `control` is null on a thread that must not poll.
  Worker(int slot, RunControl* control) : slot_(slot), control_(control) {}

  // An index for scratch memory, below CpuStream::Slots.
  int slot() const { return slot_; }

  // An item whose cost has no bound calls this as it goes, and gives up on false.
  bool Spend(int64_t cost) { return (credit_ -= cost) > 0 || Poll(); }

 private:
  bool Poll();

  const int slot_;
  RunControl* const control_;
  int64_t credit_ = kCostPerPoll;
};

class CpuStream final : public Stream {
 public:
  using Items = absl::FunctionRef<void(int64_t begin, int64_t end, Worker& worker)>;

  CpuStream(MemoryPool& memory, Account& account, RunControl& control, ThreadPool& pool, OneDnn& onednn)
      : Stream(memory, account, control), pool_(pool), onednn_(onednn) {}

  int threads() const { return pool_.threads(); }
  OneDnn& onednn() const { return onednn_; }
  PackedWeights& packed_weights() { return packed_weights_; }
  ProductsAhead& products_ahead() { return products_ahead_; }
  WaitingProducts& waiting_products() { return waiting_products_; }

  // For what kernels keep until EndLoops, and can do without: as Allocate, but only while all of it together takes a
  // small share of the memory that is left.
  bool AllocateIfPlenty(Tensor& tensor);
  // Lets go of such a tensor's buffer sooner, if it has one.
  void Discard(Tensor& tensor);

  // Does `count` independent items of about `cost` each, on the pool if that pays and it is free, and polls in between.
  // No result may depend on how the items are grouped. Those that cost more than kCostPerPoll stay on this thread.
  absl::Status ForEach(int64_t count, double cost, Items items) {
    if (static_cast<double>(count) * cost >= kLeastSharedCost) return ForEachLarge(count, cost, items);
    Worker worker(0, &control());
    if (count > 0) items(0, count, worker);
    return control().Poll();
  }
  // How many workers such a ForEach may have.
  int Slots(int64_t count, double cost) const {
    return count > 1 && cost <= kCostPerPoll && static_cast<double>(count) * cost >= kLeastSharedCost ? threads() : 1;
  }

  absl::Status Copy(const Tensor& source, const Tensor& target) override;
  absl::Status Add(const Tensor& source, const Tensor& target) override;
  absl::Status Write(absl::Span<const char> bytes, const Tensor& target, int64_t start) override;
  absl::Status Read(const Tensor& source, int64_t start, absl::Span<char> bytes) override;
  absl::Status Synchronize() override { return absl::OkStatus(); }
  absl::Status EndLoops() override;

 private:
  absl::Status ForEachLarge(int64_t count, double cost, Items items);
  absl::Status MoveBytes(const char* from, char* to, int64_t count);

  ThreadPool& pool_;
  OneDnn& onednn_;
  PackedWeights packed_weights_;
  ProductsAhead products_ahead_;
  WaitingProducts waiting_products_;
  int64_t kept_bytes_ = 0;
};

// Makes a kernel of a function of (CpuStream&, const Launch&).
template <typename Function>
std::unique_ptr<Kernel> MakeKernel(Function function) {
  class FunctionKernel final : public Kernel {
   public:
    explicit FunctionKernel(Function function) : function_(std::move(function)) {}
    absl::Status Run(Stream& stream, const Launch& launch) const override {
      return function_(static_cast<CpuStream&>(stream), launch);
    }

   private:
    const Function function_;
  };
  return std::make_unique<FunctionKernel>(std::move(function));
}

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_CPU_STREAM_H_
