#include "kernels/cpu/line_ops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>

#include "core/ir/error.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/loop_nest.h"
#include "kernels/element_functions.h"

namespace eddy::kernels::cpu {
namespace {

constexpr int64_t kStepCost = 8;
constexpr int64_t kHeapStepCost = 256;
// The entries that are sorted at one go, before merging.
constexpr int64_t kSortedRun = 4096;

// One line of the operand and of the result. Steps count elements.
struct Line {
  const void* input;
  int64_t input_step;
  int64_t length;
  void* output;
  int64_t output_step;
};

// `y` has the rank of `x`, and its sizes off `axis`.
absl::Status ForEachLine(CpuStream& stream, const Tensor& x, const Tensor& y, int axis, double cost,
                         absl::FunctionRef<void(const Line&, Worker&)> visit) {
  LoopNest lines;
  for (int64_t other : OrderOf(x)) {
    if (other != axis) lines.Coalesce({x.shape[other], {x.strides[other], y.strides[other]}});
  }
  const int64_t length = x.shape[axis];
  return stream.ForEach(lines.size(), cost, [&](int64_t begin, int64_t end, Worker& worker) {
    for (Cursor at(lines, begin); begin < end; ++begin, at.Next()) {
      visit({Data(x) + at.offset(0) * ir::ByteWidth(x.dtype), length == 1 ? 0 : x.strides[axis], length,
             Data(y) + at.offset(1) * ir::ByteWidth(y.dtype), y.strides[axis]},
            worker);
    }
  });
}

struct ScanOptions {
  bool product;
  bool exclusive;
  bool reverse;
};

template <Number T>
void Scan(const Line& line, ScanOptions options, Worker& worker) {
  // A running total of f32 would stall at 2^24 times its terms.
  using Total = std::conditional_t<Real<T>, double, uint64_t>;
  Total total = options.product ? 1 : 0;
  for (int64_t n = 0; n < line.length && worker.Spend(kStepCost); ++n) {
    const int64_t i = options.reverse ? line.length - 1 - n : n;
    const Total before = total, x = static_cast<const T*>(line.input)[i * line.input_step];
    total = n == 0 ? x : options.product ? total * x : total + x;
    static_cast<T*>(line.output)[i * line.output_step] = static_cast<T>(options.exclusive ? before : total);
  }
}

template <typename T>
void ArgExtreme(const Line& line, bool greatest, Worker& worker) {
  const T* x = static_cast<const T*>(line.input);
  const int64_t length = line.input_step == 0 ? 1 : line.length;
  T best = x[0];
  int64_t position = 0;
  for (int64_t i = 1; i < length && best == best && worker.Spend(kStepCost); ++i) {
    const T next = x[i * line.input_step];
    if (greatest ? next <= best : next >= best) continue;
    best = next;
    position = i;
  }
  *static_cast<int64_t*>(line.output) = position;
}

struct Entry {
  uint64_t key;
  int64_t position;
  friend auto operator<=>(const Entry&, const Entry&) = default;
};

// Keys are ordered as their elements are, with the two zeros equal and every NaN last.
template <typename T>
uint64_t KeyAt(const void* elements, int64_t index) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const T x = static_cast<const T*>(elements)[index];
  if constexpr (Real<T>) {
    if (x != x) return ~uint64_t{0};
    const uint64_t bits = std::bit_cast<uint64_t>(x == 0 ? 0.0 : double{x});
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(int64_t{x}) ^ kSign;
  }
}

// A merge sort, since that can stop anywhere. Returns whichever of the two arrays holds the result, or null.
Entry* Sort(Entry* entries, Entry* spare, int64_t count, Worker& worker) {
  for (int64_t start = 0; start < count; start += kSortedRun) {
    const int64_t run = std::min(kSortedRun, count - start);
    if (!worker.Spend(run * kHeapStepCost)) return nullptr;
    std::sort(entries + start, entries + start + run);
  }
  for (int64_t run = kSortedRun; run < count; run *= 2, std::swap(entries, spare)) {
    for (int64_t start = 0; start < count; start += 2 * run) {
      const int64_t middle = std::min(count, start + run), end = std::min(count, middle + run);
      for (int64_t left = start, right = middle, out = start; out < end; ++out) {
        if (!worker.Spend(4 * kStepCost)) return nullptr;
        spare[out] = entries[right == end || (left < middle && entries[left] < entries[right]) ? left++ : right++];
      }
    }
  }
  return entries;
}

struct TopK {
  uint64_t (*key_at)(const void* elements, int64_t index);
  bool descending;
  int64_t k;
  // How many entries are sorted: the whole line, or the k that a heap has chosen.
  int64_t kept;

  int64_t scratch_entries() const { return kept > kSortedRun ? 2 * kept : kept; }

  void Run(const Line& line, Entry* entries, Worker& worker) const {
    for (int64_t i = 0; i < line.length; ++i) {
      if (!worker.Spend(kHeapStepCost)) return;
      const uint64_t key = key_at(line.input, i * line.input_step);
      const Entry entry = {descending ? ~key : key, i};
      if (i < kept) {
        entries[i] = entry;
        if (kept < line.length) std::push_heap(entries, entries + i + 1);
      } else if (entry < entries[0]) {
        std::pop_heap(entries, entries + kept);
        entries[kept - 1] = entry;
        std::push_heap(entries, entries + kept);
      }
    }
    const Entry* sorted = Sort(entries, entries + kept, kept, worker);
    for (int64_t i = 0; sorted != nullptr && i < k && worker.Spend(kStepCost); ++i) {
      static_cast<int64_t*>(line.output)[i * line.output_step] = sorted[i].position;
    }
  }
};

}  // namespace

std::unique_ptr<Kernel> NewScanKernel(const ir::Op& op) {
  const ScanOptions options = {op.kind == ir::OpKind::kCumulativeProd, op.Bool(ir::Attr::kExclusive),
                               op.Bool(ir::Attr::kReverse)};
  return MakeKernel([options, axis = op.axis()](CpuStream& stream, const Launch& launch) {
    const Tensor& x = *launch.operands[0];
    Tensor& result = launch.results[0];
    EDDY_RETURN_IF_ERROR(Allocate(stream, result, IsBroadcast(x) ? RowMajorOrder(x.rank()) : OrderOf(x)));
    const double cost = static_cast<double>(x.shape[axis] + 4) * kStepCost;
    return ForEachLine(stream, x, result, axis, cost, [&](const Line& line, Worker& worker) {
      ir::VisitDType(x.dtype, [&]<typename T>() {
        if constexpr (Number<ir::Computed<T>>) Scan<ir::Computed<T>>(line, options, worker);
      });
    });
  });
}

std::unique_ptr<Kernel> NewArgExtremeKernel(const ir::Op& op) {
  const bool greatest = op.kind == ir::OpKind::kArgMax;
  return MakeKernel([greatest, axis = op.axis()](CpuStream& stream, const Launch& launch) {
    const Tensor& x = *launch.operands[0];
    Tensor& result = launch.results[0];
    EDDY_RETURN_IF_ERROR(stream.Allocate(result));
    Tensor with_axis = {.dtype = result.dtype, .buffer = result.buffer, .shape = x.shape};
    with_axis.shape[axis] = 1;
    with_axis.strides = RowMajorStrides(with_axis.shape);
    const double cost = static_cast<double>(x.shape[axis] + 4) * kStepCost;
    return ForEachLine(stream, x, with_axis, axis, cost, [&](const Line& line, Worker& worker) {
      ir::VisitDType(x.dtype, [&]<typename T>() { ArgExtreme<ir::Computed<T>>(line, greatest, worker); });
    });
  });
}

std::unique_ptr<Kernel> NewTopKKernel(const ir::Op& op) {
  const bool descending = op.Bool(ir::Attr::kDescending);
  return MakeKernel([descending, axis = op.axis()](CpuStream& stream, const Launch& launch) -> absl::Status {
    const Tensor& x = *launch.operands[0];
    Tensor& result = launch.results[0];
    EDDY_RETURN_IF_ERROR(stream.Allocate(result));
    const int64_t k = result.shape[axis], length = x.shape[axis];
    const TopK top = {ir::VisitDType(x.dtype, []<typename T>() { return &KeyAt<ir::Computed<T>>; }), descending, k,
                      k <= length / 8 ? k : length};
    const double cost = static_cast<double>(length * 2 * kStepCost) + static_cast<double>(top.kept) * kHeapStepCost;
    const int64_t entries = stream.Slots(result.size() / k, cost) * top.scratch_entries();
    EDDY_ASSIGN_OR_RETURN(const Buffer scratch, stream.AllocateBytes(entries * int64_t{sizeof(Entry)}));
    return ForEachLine(stream, x, result, axis, cost, [&](const Line& line, Worker& worker) {
      top.Run(line, static_cast<Entry*>(scratch.address()) + worker.slot() * top.scratch_entries(), worker);
    });
  });
}

}  // namespace eddy::kernels::cpu
