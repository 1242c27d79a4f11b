// Tensors in the safetensors format.
#ifndef EDDY_SERVER_STATE_TENSOR_FILE_H_
#define EDDY_SERVER_STATE_TENSOR_FILE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "core/runtime/value.h"

namespace eddy::server {

using Tensors = std::map<std::string, runtime::Tensor>;

// The format has no checksum, so this is kept apart from the file.
struct Seal {
  int64_t bytes = 0;
  uint32_t crc32c = 0;
};

// Creates the file and syncs it. On failure the caller removes what there is. No name may be "__metadata__".
absl::StatusOr<Seal> WriteTensorFile(const std::filesystem::path& path, const Tensors& tensors,
                                     runtime::Context& context);

// DATA_LOSS if the file is missing, malformed, or not as it was sealed.
absl::StatusOr<Tensors> ReadTensorFile(const std::filesystem::path& path, Seal seal, runtime::Context& context);

}  // namespace eddy::server

#endif  // EDDY_SERVER_STATE_TENSOR_FILE_H_
