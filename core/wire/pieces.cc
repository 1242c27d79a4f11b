#include "core/wire/pieces.h"

#include <algorithm>

#include "core/ir/error.h"
#include "core/runtime/views.h"
#include "core/wire/types.h"
#include "core/wire/value.h"

namespace eddy::wire {
namespace {

using runtime::Array;
using runtime::Tensor;
using runtime::Value;

constexpr int64_t kBatchBytes = int64_t{1} << 20;

class PieceWriter {
 public:
  PieceWriter(runtime::Context& context, absl::FunctionRef<absl::Status(Pieces&)> send)
      : context_(context), send_(send) {}

  absl::Status Write(const Value& value) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) return WriteTensor(*tensor);
    v1::Piece& piece = *batch_.Add();
    const auto* array = std::get_if<Array>(&value);
    if (array == nullptr) return Count(piece);
    EncodeType(array->type(), nullptr, *piece.mutable_list()->mutable_type());
    piece.mutable_list()->set_length(array->size());
    EDDY_RETURN_IF_ERROR(Count(piece));
    for (int64_t index = 0; index < array->size(); ++index) EDDY_RETURN_IF_ERROR(Write(array->Get(index)));
    return absl::OkStatus();
  }

  absl::Status Flush() {
    if (!batch_.empty()) EDDY_RETURN_IF_ERROR(send_(batch_));
    batch_.Clear();
    bytes_ = 0;
    return absl::OkStatus();
  }

 private:
  absl::Status WriteTensor(Tensor tensor) {
    EDDY_RETURN_IF_ERROR(runtime::MakeRowMajor(tensor, context_.stream()));
    int64_t start = 0;
    do {
      v1::Piece& piece = *batch_.Add();
      if (start == 0) {
        piece.mutable_tensor()->set_dtype(EncodeDType(tensor.dtype));
        piece.mutable_tensor()->mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
      }
      std::string& bytes = start == 0 ? *piece.mutable_tensor()->mutable_data() : *piece.mutable_data();
      bytes.resize(std::min(kBatchBytes, tensor.bytes() - start));
      EDDY_RETURN_IF_ERROR(runtime::ReadBytes(tensor, start, absl::MakeSpan(bytes), context_.stream()));
      start += std::ssize(bytes);
      EDDY_RETURN_IF_ERROR(Count(piece));
    } while (start < tensor.bytes());
    return absl::OkStatus();
  }

  absl::Status Count(const v1::Piece& piece) {
    constexpr int64_t kFraming = 16;
    bytes_ += static_cast<int64_t>(piece.ByteSizeLong()) + kFraming;
    return bytes_ >= kBatchBytes ? Flush() : absl::OkStatus();
  }

  runtime::Context& context_;
  const absl::FunctionRef<absl::Status(Pieces&)> send_;
  Pieces batch_;
  int64_t bytes_ = 0;
};

}  // namespace

absl::Status SendPieces(const Value& value, runtime::Context& context, absl::FunctionRef<absl::Status(Pieces&)> send) {
  PieceWriter writer(context, send);
  EDDY_RETURN_IF_ERROR(writer.Write(value));
  return writer.Flush();
}

absl::Status PieceReader::Add(const v1::Piece& piece) {
  EDDY_RETURN_IF_ERROR(RequireKnownFields(piece));
  if (piece.has_data()) return AddBytes(piece.data());
  if (result_.has_value()) return Error(Reason::kInvalidInput, "an upload holds one value, but this has more");
  if (tensor_.has_value()) return std::move(*this).Finish().status();
  if (piece.has_tensor()) return StartTensor(piece.tensor());
  if (!piece.has_list())
    return lists_.empty() ? Error(Reason::kInvalidInput, "an upload cannot be absent") : Complete(Value());

  EDDY_RETURN_IF_ERROR(RequireKnownFields(piece.list()));
  const int64_t length = piece.list().length();
  if (length < 0) return Error(Reason::kInvalidInput, "a list has the negative length ", length);
  const std::optional<ir::Type> expected =
      lists_.empty() ? std::nullopt : std::optional(lists_.back().array.type().Element());
  EDDY_ASSIGN_OR_RETURN(Array array,
                        StartList(piece.list().has_type(), piece.list().type(), expected ? &*expected : nullptr));
  if (expected.has_value() && !array.type().SameKind(*expected)) {
    return Error(Reason::kInvalidInput, "an element of a list must be ", ToString(*expected), ", but is ",
                 ToString(array.type()));
  }
  if (length == 0) return Complete(std::move(array));
  lists_.push_back({std::move(array), length});
  return absl::OkStatus();
}

absl::Status PieceReader::StartTensor(const v1::Tensor& tensor) {
  EDDY_ASSIGN_OR_RETURN(ir::Type type, DecodeTensorType(tensor));
  const int64_t total = ir::ElementCount(type.shape) * ir::ByteWidth(type.dtype);
  if (std::ssize(tensor.data()) >= total || !tensor.floats().empty() || !tensor.ints().empty()) {
    EDDY_ASSIGN_OR_RETURN(Value whole, DecodeTensor(tensor, context_));
    return Complete(std::move(whole));
  }
  if (total > context_.account().limit()) return context_.account().Charge(total);
  tensor_ = {.type = std::move(type), .total = total, .storage = {.dtype = ir::DType::kU8, .shape = {0}}};
  return AddBytes(tensor.data());
}

absl::Status PieceReader::Grow(int64_t needed) {
  // The capacities are the total over powers of this, so that the last copy is of a small part.
  constexpr int64_t kGrowth = 8;
  int64_t capacity = tensor_->total;
  while (capacity / kGrowth >= std::max(needed, kBatchBytes)) capacity /= kGrowth;
  Tensor grown{.dtype = ir::DType::kU8, .shape = {capacity}};
  EDDY_RETURN_IF_ERROR(context_.stream().Allocate(grown));
  if (tensor_->received > 0) {
    Tensor head = grown;
    head.shape = tensor_->storage.shape = {tensor_->received};
    EDDY_RETURN_IF_ERROR(context_.stream().Copy(tensor_->storage, head));
  }
  tensor_->storage = std::move(grown);
  return absl::OkStatus();
}

absl::Status PieceReader::AddBytes(std::string_view bytes) {
  if (bytes.empty()) return absl::OkStatus();
  if (!tensor_.has_value() || std::ssize(bytes) > tensor_->total - tensor_->received) {
    return Error(Reason::kInvalidInput, "an upload has more bytes than its tensor's shape needs");
  }
  std::string bools;
  if (tensor_->type.dtype == ir::DType::kBool) {
    ir::NormalizeBools(bools = bytes);
    bytes = bools;
  }
  const int64_t end = tensor_->received + std::ssize(bytes);
  if (end > tensor_->storage.size()) EDDY_RETURN_IF_ERROR(Grow(end));
  EDDY_RETURN_IF_ERROR(context_.stream().Write(bytes, tensor_->storage, std::exchange(tensor_->received, end)));
  if (end < tensor_->total) return absl::OkStatus();

  const ir::Type& type = tensor_->type;
  Tensor whole{.dtype = type.dtype,
               .buffer = std::move(tensor_->storage.buffer),
               .shape = type.shape,
               .strides = kernels::RowMajorStrides(type.shape)};
  tensor_.reset();
  EDDY_RETURN_IF_ERROR(runtime::Settle(whole, context_.stream()));
  return Complete(std::move(whole));
}

absl::Status PieceReader::Complete(Value value) {
  for (; !lists_.empty(); lists_.pop_back()) {
    OpenList& list = lists_.back();
    EDDY_RETURN_IF_ERROR(AppendElement(list.array, std::move(value), context_));
    if (list.array.size() < list.length) return absl::OkStatus();
    value = std::move(list.array);
  }
  result_ = std::move(value);
  return absl::OkStatus();
}

absl::StatusOr<Value> PieceReader::Finish() && {
  if (result_.has_value()) return *std::move(result_);
  if (tensor_.has_value()) {
    return Error(Reason::kInvalidInput, "a tensor of type ", ToString(tensor_->type), " needs ", tensor_->total,
                 " bytes, but the upload has ", tensor_->received);
  }
  if (lists_.empty()) return Error(Reason::kInvalidInput, "the upload is empty");
  return Error(Reason::kInvalidInput, "a list needs ", lists_.back().length, " elements, but the upload has ",
               lists_.back().array.size());
}

}  // namespace eddy::wire
