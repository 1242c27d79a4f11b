// Values of any size, as a sequence of pieces over many messages.
#ifndef EDDY_CORE_WIRE_PIECES_H_
#define EDDY_CORE_WIRE_PIECES_H_

#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/runtime/value.h"
#include "eddy/v1/tensor.pb.h"

namespace eddy::wire {

using Pieces = google::protobuf::RepeatedPtrField<v1::Piece>;

// Hands `send` the pieces in batches of about 1 MiB, which it may take.
absl::Status SendPieces(const runtime::Value& value, runtime::Context& context,
                        absl::FunctionRef<absl::Status(Pieces&)> send);

// Puts one value together. The memory that it holds follows the bytes that have arrived, not the sizes that they claim.
class PieceReader {
 public:
  explicit PieceReader(runtime::Context& context) : context_(context) {}

  absl::Status Add(const v1::Piece& piece);
  absl::StatusOr<runtime::Value> Finish() &&;

 private:
  struct OpenList {
    runtime::Array array;
    int64_t length;
  };
  struct OpenTensor {
    ir::Type type;
    int64_t total;
    int64_t received = 0;
    // A vector of bytes.
    runtime::Tensor storage;
  };

  absl::Status StartTensor(const v1::Tensor& tensor);
  absl::Status AddBytes(std::string_view bytes);
  absl::Status Grow(int64_t needed);
  absl::Status Complete(runtime::Value value);

  runtime::Context& context_;
  std::vector<OpenList> lists_;
  std::optional<OpenTensor> tensor_;
  std::optional<runtime::Value> result_;
};

}  // namespace eddy::wire

#endif  // EDDY_CORE_WIRE_PIECES_H_
