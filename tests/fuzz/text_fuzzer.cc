// Any bytes, as the text of a program.
#include "core/text/text.h"
#include "tests/fuzz/forms.h"
#include "tests/fuzz/rig.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto program = eddy::text::Parse({data, size});
  if (eddy::fuzz::Succeeded(program.status())) eddy::fuzz::CheckBothForms(**program);
  return 0;
}
