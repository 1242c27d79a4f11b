#include "server/named/checksum.h"

#include "core/wire/pieces.h"

namespace eddy::server {

absl::Status Checksum::AddValue(const runtime::Value& value, runtime::Context& context) {
  return wire::SendPieces(value, context, [&](const wire::Pieces& pieces) {
    for (const v1::Piece& piece : pieces) {
      if (piece.has_data()) {
        AddBytes(piece.data());
      } else if (piece.has_tensor()) {
        AddCount(piece.tensor().dtype());
        AddCount(piece.tensor().shape_size());
        for (const int64_t size : piece.tensor().shape()) AddCount(size);
        AddBytes(piece.tensor().data());
      } else {
        AddCount(piece.has_list() ? -2 - piece.list().length() : -1);
      }
    }
    return context.Poll();
  });
}

}  // namespace eddy::server
