#include "tests/fuzz/forms.h"

#include "absl/log/check.h"
#include "core/text/text.h"
#include "core/wire/program.h"

namespace eddy::fuzz {

void CheckBothForms(const ir::Program& program) {
  const std::string text = text::Print(program);
  const auto parsed = text::Parse(text);
  CHECK_OK(parsed) << "\n" << text;
  // The parser gives a location to an op that had none.
  CHECK_EQ(text::Print(**parsed, {.locations = false}), text::Print(program, {.locations = false}));

  v1::Program message;
  CHECK(message.ParseFromString(wire::SerializeProgram(program, std::string::npos))) << text;
  const auto decoded = wire::DecodeProgram(message);
  CHECK_OK(decoded) << "\n" << text;
  CHECK_EQ(text::Print(**decoded), text);
}

}  // namespace eddy::fuzz
