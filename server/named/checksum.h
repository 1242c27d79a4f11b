// Checksums of content, which are stored, and so must never change.
#ifndef EDDY_SERVER_NAMED_CHECKSUM_H_
#define EDDY_SERVER_NAMED_CHECKSUM_H_

#include <cstdint>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "core/runtime/value.h"

namespace eddy::server {

class Checksum {
 public:
  void AddCount(int64_t count) { AddBytes({reinterpret_cast<const char*>(&count), sizeof(count)}); }
  void AddNumber(double number) { AddBytes({reinterpret_cast<const char*>(&number), sizeof(number)}); }
  void AddText(std::string_view text) {
    AddCount(std::ssize(text));
    AddBytes(text);
  }
  absl::Status AddValue(const runtime::Value& value, runtime::Context& context);

  uint32_t value() const { return static_cast<uint32_t>(crc_); }

 private:
  void AddBytes(std::string_view bytes) { crc_ = absl::ExtendCrc32c(crc_, bytes); }

  absl::crc32c_t crc_{0};
};

}  // namespace eddy::server

#endif  // EDDY_SERVER_NAMED_CHECKSUM_H_
