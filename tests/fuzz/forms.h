// What holds for every verified program.
#ifndef EDDY_TESTS_FUZZ_FORMS_H_
#define EDDY_TESTS_FUZZ_FORMS_H_

#include "core/ir/program.h"

namespace eddy::fuzz {

// Aborts unless its text and its message are each read back as the same program.
void CheckBothForms(const ir::Program& program);

}  // namespace eddy::fuzz

#endif  // EDDY_TESTS_FUZZ_FORMS_H_
