#include "kernels/cpu/cpu_stream.h"

#include <algorithm>
#include <cstring>

#include "core/ir/error.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/layout.h"

namespace eddy::kernels::cpu {
namespace {

constexpr int64_t kLeastTaskCost = kLeastSharedCost / 4;
// Enough for the others to take over from a thread that starts late.
constexpr int64_t kTasksPerThread = 8;

int64_t ItemsWorth(int64_t budget, double cost) {
  return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(budget) / cost));
}

}  // namespace

bool Worker::Poll() {
  credit_ = control_ == nullptr || control_->Poll().ok() ? kCostPerPoll : 0;
  return credit_ > 0;
}

absl::Status CpuStream::ForEachLarge(int64_t count, double cost, Items items) {
  const int64_t per_poll = ItemsWorth(kCostPerPoll, cost);
  for (int64_t begin = 0; begin < count;) {
    int64_t end = std::min(count, begin + per_poll * threads());
    const int64_t per_task = std::max(ItemsWorth(kLeastTaskCost, cost), (end - begin) / (kTasksPerThread * threads()));
    const auto task = [&](int64_t index, int slot) {
      Worker worker(slot, nullptr);
      items(begin + index * per_task, std::min(end, begin + (index + 1) * per_task), worker);
    };
    if (Slots(end - begin, cost) == 1 || !pool_.TryRun(CeilDiv(end - begin, per_task), task)) {
      end = std::min(count, begin + per_poll);
      Worker worker(0, &control());
      items(begin, end, worker);
    }
    EDDY_RETURN_IF_ERROR(control().Poll());
    begin = end;
  }
  return absl::OkStatus();
}

bool CpuStream::AllocateIfPlenty(Tensor& tensor) {
  constexpr int64_t kShares = 32;
  const int64_t share = (account().limit() - account().used()) / kShares;
  if (tensor.bytes() > share - kept_bytes_ || !Allocate(tensor).ok()) return false;
  kept_bytes_ += tensor.bytes();
  return true;
}

void CpuStream::Discard(Tensor& tensor) {
  if (tensor.buffer && tensor.buffer.unique()) kept_bytes_ -= tensor.bytes();
  tensor.buffer = {};
}

absl::Status CpuStream::EndLoops() {
  kept_bytes_ = 0;
  packed_weights_.Clear();
  products_ahead_.Clear();
  return waiting_products_.Close(*this);
}

absl::Status CpuStream::Copy(const Tensor& source, const Tensor& target) {
  if (const int64_t bytes = target.bytes(); bytes < kLeastSharedCost && source.IsRowMajor() && target.IsRowMajor()) {
    std::memcpy(Data(target), Data(source), bytes);
    return absl::OkStatus();
  }
  return Map(*this, CastOp(source.dtype, target.dtype), {&source}, target);
}

absl::Status CpuStream::Add(const Tensor& source, const Tensor& target) {
  const ir::OpKind kind = target.dtype == ir::DType::kBool ? ir::OpKind::kBitwiseOr : ir::OpKind::kAdd;
  return Map(*this, FindElementOp(kind, target.dtype), {&target, &source}, target);
}

absl::Status CpuStream::Write(absl::Span<const char> bytes, const Tensor& target, int64_t start) {
  return MoveBytes(bytes.data(), Data(target) + start, std::ssize(bytes));
}

absl::Status CpuStream::Read(const Tensor& source, int64_t start, absl::Span<char> bytes) {
  return MoveBytes(Data(source) + start, bytes.data(), std::ssize(bytes));
}

absl::Status CpuStream::MoveBytes(const char* from, char* to, int64_t count) {
  return ForEach(count, 0.25,
                 [&](int64_t begin, int64_t end, Worker&) { std::memcpy(to + begin, from + begin, end - begin); });
}

}  // namespace eddy::kernels::cpu
