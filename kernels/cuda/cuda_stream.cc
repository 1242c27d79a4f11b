#include "kernels/cuda/cuda_stream.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/ir/error.h"
#include "kernels/cuda/copy_bytes.h"
#include "kernels/element_functions.h"

namespace eddy::kernels::cuda {
namespace {

// In nanoseconds. A batch ends with the trip in which it reaches this cost, which is that of 64 small commands.
constexpr double kLeastCost = 2e3, kBatchCost = 64 * kLeastCost;
// The host is at most a few milestones ahead, so a run that is cancelled soon stops.
constexpr double kMilestoneCost = 2e6;
// Nothing can stop a kernel once it has begun.
constexpr double kGreatestCost = 1e11;
// Fewer than these take longer in proportion, as each waits for its own loads.
constexpr double kThreadsForFullSpeed = 2048;

absl::Status CheckCost(Cost cost) {
  if (cost.nanoseconds <= kGreatestCost) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "one op may occupy the GPU for about ", kGreatestCost / 1e9,
               " s, but this would take about ", cost.nanoseconds / 1e9, " s; split it with a loop");
}

int64_t Joined(const code::u64 (&pieces)[code::ErrorWords::kPieces]) {
  uint64_t whole = 0;
  for (int i = 0; i < code::ErrorWords::kPieces; ++i)
    whole |= uint64_t{static_cast<uint16_t>(pieces[i])} << i * code::ErrorWords::kPieceBits;
  return static_cast<int64_t>(whole);
}

absl::Status StatusOf(const code::ErrorWords& words) {
  const ir::Op& op = *reinterpret_cast<const ir::Op*>(words.op);
  if (op.info().rule == ir::TypeRule::kElementwise) return ir::AtOp(Rejection(op.kind), op);
  const auto operand = static_cast<int>(words.index[0] >> (words.kPositionBits + words.kPieceBits));
  return ir::AtOp(IndexOutOfRange(Joined(words.index), op.axis() + operand, Joined(words.size)), op);
}

}  // namespace

CudaStream::CudaStream(Workshop& workshop, MemoryPool& memory, Account& account, RunControl& control)
    : Stream(memory, account, control), workshop_(workshop), lane_(static_cast<Lane&>(arena().source())) {
  batches_trips_ = true;
  lane_.Begin();
}

CudaStream::~CudaStream() {
  Synchronize().IgnoreError();
  read_cache_.Clear();
  lane_.End();
}

absl::StatusOr<Handles*> CudaStream::handles() {
  EDDY_ASSIGN_OR_RETURN(equipment_, lane_.Enter());
  return &equipment_->handles;
}

LibraryCall::Operand CudaStream::Input(const Tensor& tensor) {
  int64_t extent = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis) extent += (tensor.shape[axis] - 1) * tensor.strides[axis];
  return {.address = Address(tensor), .bytes = extent * ir::ByteWidth(tensor.dtype), .is_read = true};
}

LibraryCall::Operand CudaStream::Output(const Tensor& tensor, bool is_read) {
  LibraryCall::Operand operand = Input(tensor);
  // The gaps between its elements must come back from a stage as they were.
  operand.is_read = is_read || operand.bytes != tensor.bytes();
  operand.is_written = true;
  return operand;
}

absl::StatusOr<code::ErrorSite> CudaStream::ErrorSite(const ir::Op& op) {
  if (equipment_ == nullptr) EDDY_RETURN_IF_ERROR(handles().status());
  return code::ErrorSite{.words = equipment_->errors,
                         .has_failed = &equipment_->mapped_mailbox->has_failed,
                         .launch = fallible_launches_++,
                         .op = reinterpret_cast<code::u64>(&op)};
}

absl::Status CudaStream::Launch(const Module& module, int64_t threads, Cost cost, const Arguments& arguments) {
  if (threads < kThreadsForFullSpeed) cost.nanoseconds *= kThreadsForFullSpeed / std::max<int64_t>(threads, 1);
  EDDY_RETURN_IF_ERROR(CheckCost(cost));
  const int64_t blocks = (threads + code::kBlock - 1) / code::kBlock;
  if (blocks > std::numeric_limits<int32_t>::max())
    return Error(Reason::kLimitExceeded, "the op needs ", threads, " threads, which is more than the GPU can launch");
  // Here a failure to compile is blamed on the right op.
  if (module.Loaded(Passing::kByValue) == nullptr) EDDY_RETURN_IF_ERROR(module.Load(Passing::kByValue).status());
  lane_.batch().Add(module, static_cast<uint32_t>(blocks), arguments.words());
  return Added(cost);
}

absl::Status CudaStream::Call(const LibraryCalls::Call& call, Cost cost,
                              absl::Span<const LibraryCall::Operand> operands) {
  EDDY_RETURN_IF_ERROR(CheckCost(cost));
  absl::InlinedVector<LibraryCall::Operand, LibraryCall::kMostOperands> all(operands.begin(), operands.end());
  Buffer workspace;
  if (call->workspace_bytes() > 0) {
    EDDY_ASSIGN_OR_RETURN(workspace, AllocateBytes(call->workspace_bytes()));
  }
  all.push_back({workspace ? static_cast<char*>(workspace.address()) : nullptr, call->workspace_bytes()});
  calls_.insert(call);
  lane_.batch().Add(*call, all);
  return Added(cost);
}

absl::Status CudaStream::Added(Cost cost) {
  is_busy_ = true;
  batched_ += std::max(cost.nanoseconds, kLeastCost);
  const Batch& batch = lane_.batch();
  const bool has_room = batch.commands.size() < Graphs::kMostCommands && batch.words.size() < Graphs::kMostWords &&
                        batched_ < kMilestoneCost;
  if (is_in_loop_ && has_room) return absl::OkStatus();
  has_overflowed_ = is_in_loop_;
  return Submit();
}

absl::Status CudaStream::Submit() {
  if (equipment_ == nullptr) EDDY_RETURN_IF_ERROR(handles().status());
  EDDY_RETURN_IF_ERROR(lane_.Submit(tier()));
  submitted_ += std::exchange(batched_, 0);
  if (submitted_ < kMilestoneCost) return absl::OkStatus();
  submitted_ = 0;
  EDDY_RETURN_IF_ERROR(equipment_->progress.Pass());
  // A loop that never waits still ends soon after an error.
  return *static_cast<volatile code::u64*>(&equipment_->mailbox->has_failed) != 0 ? Synchronize() : absl::OkStatus();
}

absl::Status CudaStream::NoteTrip() {
  is_in_loop_ = true;
  // A long trip is then cut at the same places each time.
  return std::exchange(has_overflowed_, false) || batched_ >= kBatchCost ? Submit() : absl::OkStatus();
}

absl::Status CudaStream::EndLoops() {
  is_in_loop_ = false;
  read_cache_.Clear();
  return batched_ > 0 ? Submit() : absl::OkStatus();
}

absl::Status CudaStream::Synchronize() {
  if (!is_busy_) return absl::OkStatus();
  EDDY_RETURN_IF_ERROR(handles().status());
  const absl::Status status = lane_.Synchronize(tier());
  EDDY_RETURN_IF_ERROR(Finish());
  return status;
}

absl::Status CudaStream::Finish() {
  is_busy_ = false;
  batched_ = submitted_ = 0;
  if (!borrowed_.empty()) borrowed_.clear();
  if (!calls_.empty()) calls_.clear();
  if (equipment_->mailbox->has_failed == 0) return absl::OkStatus();
  code::ErrorWords words;
  const absl::Status read = equipment_->ring.Download(reinterpret_cast<const char*>(equipment_->errors),
                                                      {reinterpret_cast<char*>(&words), sizeof(words)});
  EDDY_RETURN_IF_ERROR(lane_.ClearErrors());
  return read.ok() ? StatusOf(words) : read;
}

absl::Status CudaStream::Copy(const Tensor& source, const Tensor& target) {
  return workshop_.copies.Copy(*this, source, target);
}

absl::Status CudaStream::Add(const Tensor& source, const Tensor& target) {
  return workshop_.copies.Add(*this, source, target);
}

absl::Status CudaStream::Write(absl::Span<const char> bytes, const Tensor& target, int64_t start) {
  is_busy_ = true;
  EDDY_RETURN_IF_ERROR(Submit());
  return equipment_->ring.Upload(bytes, Address(target) + start);
}

absl::Status CudaStream::Download(const char* from, absl::Span<char> bytes) {
  is_busy_ = true;
  if (std::ssize(bytes) > Lane::Mailbox::kBytes) {
    EDDY_RETURN_IF_ERROR(Submit());
    EDDY_RETURN_IF_ERROR(equipment_->ring.Download(from, bytes));
    return Finish();
  }
  // As a kernel, the read of a predicate is part of its trip's graph.
  if (equipment_ == nullptr) EDDY_RETURN_IF_ERROR(handles().status());
  AddCopies(*workshop_.copy_bytes, {{from, equipment_->mapped_mailbox->bytes, std::ssize(bytes)}}, lane_.batch());
  EDDY_RETURN_IF_ERROR(Synchronize());
  std::memcpy(bytes.data(), equipment_->mailbox->bytes, bytes.size());
  return absl::OkStatus();
}

absl::Status CudaStream::Read(const Tensor& source, int64_t start, absl::Span<char> bytes) {
  if (!is_in_loop_ || source.rank() > 0 || !read_cache_.Admit(source.buffer))
    return Download(Address(source) + start, bytes);
  return read_cache_.Read(source.buffer, source.offset * source.bytes(), bytes,
                          [&](const char* from, absl::Span<char> page) { return Download(from, page); });
}

}  // namespace eddy::kernels::cuda
