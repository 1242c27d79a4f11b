// The text form of programs. docs/ir.md gives its grammar.
#ifndef EDDY_CORE_TEXT_TEXT_H_
#define EDDY_CORE_TEXT_TEXT_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/ir/program.h"

namespace eddy::text {

// Parses and verifies. An op that states no location gets its line in the text.
absl::StatusOr<std::unique_ptr<ir::Program>> Parse(std::string_view text);

struct PrintOptions {
  bool locations = true;
  // Once the text is longer than this, the rest is left out.
  size_t limit = std::string::npos;
};

// For a verified program. The text is ASCII.
std::string Print(const ir::Program& program, const PrintOptions& options = {});

}  // namespace eddy::text

#endif  // EDDY_CORE_TEXT_TEXT_H_
