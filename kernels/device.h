// The interface between the interpreter and a device.
#ifndef EDDY_KERNELS_DEVICE_H_
#define EDDY_KERNELS_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/ir/program.h"
#include "kernels/account.h"
#include "kernels/memory.h"
#include "kernels/routine.h"
#include "kernels/run_control.h"
#include "kernels/tensor.h"

namespace eddy::kernels {

// Which code a run uses where a device has both precompiled kernels and a compiler. Their results have the same bits.
enum class Tier {
  // What is compiled by now; and what has run for long enough is compiled in the background.
  kAutomatic,
  kInterpreted,
  // It waits for all that it runs to be compiled.
  kCompiled,
};

// The most operands and ops that a `fused` op has together.
inline constexpr size_t kMostFusedTensors = 48;

// One run's queue of work, used by one thread at a time. Work is done in order, but perhaps after the call that asks
// for it has returned, and its errors may then come from any later call. Tensors outlive the stream that made them, but
// another stream may use one only after this one has synchronised. A kernel must live until then too.
class Stream {
 public:
  Stream(MemoryPool& memory, Account& account, RunControl& control)
      : arena_(memory.Borrow(account)), account_(account), control_(control) {}
  virtual ~Stream() = default;

  Account& account() const { return account_; }
  RunControl& control() const { return control_; }

  Tier tier() const { return tier_; }
  void set_tier(Tier tier) { tier_ = tier; }

  absl::StatusOr<Buffer> AllocateBytes(int64_t bytes) {
    allocated_ += bytes;
    return arena_->Allocate(bytes, account_);
  }
  // The sum of all that was asked for.
  uint64_t allocated() const { return allocated_; }
  // Gives a tensor that has its dtype and shape a new row-major buffer.
  absl::Status Allocate(Tensor& tensor);

  // Writes, or adds, `source` to the elements that `target` views. They have one dtype and shape; `target` has a
  // buffer, views no element twice, and does not overlap `source`.
  virtual absl::Status Copy(const Tensor& source, const Tensor& target) = 0;
  virtual absl::Status Add(const Tensor& source, const Tensor& target) = 0;

  // Move bytes between the host and a row-major tensor, from its byte `start`. They are done with `bytes` on return.
  virtual absl::Status Write(absl::Span<const char> bytes, const Tensor& target, int64_t start) = 0;
  virtual absl::Status Read(const Tensor& source, int64_t start, absl::Span<char> bytes) = 0;

  // Returns when all work so far is done.
  virtual absl::Status Synchronize() = 0;

  // A trip of some loop begins. From the first until EndLoops, work may be held back, to be submitted in batches.
  absl::Status BeginTrip() { return ABSL_PREDICT_FALSE(batches_trips_) ? NoteTrip() : absl::OkStatus(); }
  // An outermost loop is over: kernels do what they have put off, and let go of what they have kept from trip to trip.
  virtual absl::Status EndLoops() = 0;

 protected:
  const Arena& arena() const { return *arena_; }

  // A stream that sets this hears of each trip.
  bool batches_trips_ = false;
  virtual absl::Status NoteTrip() { return absl::OkStatus(); }

 private:
  MemoryPool::Loan arena_;
  Account& account_;
  RunControl& control_;
  Tier tier_ = Tier::kAutomatic;
  uint64_t allocated_ = 0;
};

// The operands and results of one launch. The shapes have passed the op's shape rule.
struct Launch {
  // In the op's order, with those of kind kSize left out. Any may be immediate, empty or strided.
  absl::Span<const Tensor* const> operands;
  // Bit i is set if the caller is done with operand i, and it is no other operand too. The kernel may then make a
  // result share its buffer, and overwrite it, if the buffer is unique and the operand dense.
  uint64_t donated = 0;
  // Each has its dtype and shape, at least one element, and no buffer. The kernel gives it its elements, in a dense
  // layout of its choice, or for rank 0 perhaps as an immediate. Neither that layout nor any bit of a result may depend
  // on `donated`, or on load. Those of a claimed op start as immediate zeros instead, and may be empty.
  absl::Span<Tensor> results;
};

// The code for one op. It may be launched from many threads at once.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // `stream` comes from the device that resolved the kernel.
  virtual absl::Status Run(Stream& stream, const Launch& launch) const = 0;
};

// A routine that is being compiled, or has been. Thread-safe.
class CompiledRoutine {
 public:
  virtual ~CompiledRoutine() = default;
  // Null while it is not ready, unless the stream's tier waits for it.
  virtual absl::StatusOr<RoutineFunction> Find(Stream& stream) const = 0;
};

// Thread-safe. It must outlive its streams, kernels, routines and buffers.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string_view name() const = 0;
  virtual MemoryPool& memory() = 0;
  // Whether the host cannot touch that memory, so that to read a value is to wait for the device.
  virtual bool is_discrete() const { return false; }
  virtual std::unique_ptr<Stream> NewStream(Account& account, RunControl& control) = 0;

  // Whether it has a kernel for a verified composite op, whatever sizes that turns out to have.
  virtual bool Claims(const ir::Op&) const { return false; }

  // The kernel for a verified and lowered op, which must outlive it. A device has kernels for the elementwise ops,
  // whose operands have the result's shape or rank 0; for iota, the reductions and scans, sum_to and top_k_indices;
  // for matmul, whose operands have one rank, of 2 or more, and equal batch sizes; for gather and the scatters,
  // whose indices have one shape; for convolution and pooling; for fused and matmul_add; and, unless it is discrete,
  // for matmul_row. The interpreter does all else with views and copies.
  virtual absl::StatusOr<std::unique_ptr<Kernel>> Resolve(const ir::Op& op) = 0;

  // Starts to compile the steps for the host. They need not outlive the call. Null if the device cannot.
  virtual std::unique_ptr<CompiledRoutine> Compile(absl::Span<const Step> steps) = 0;
};

// The error for a position outside [-size, size), so that every device words it alike.
absl::Status IndexOutOfRange(int64_t index, int axis, int64_t size);

}  // namespace eddy::kernels

#endif  // EDDY_KERNELS_DEVICE_H_
