// Inputs for a program that nobody wrote.
#ifndef EDDY_TESTS_FUZZ_INPUTS_H_
#define EDDY_TESTS_FUZZ_INPUTS_H_

#include <vector>

#include "core/ir/program.h"
#include "core/runtime/value.h"
#include "tests/fuzz/dice.h"

namespace eddy::fuzz {

// A size whose name ends in a number, as "n3" does, gets that number. Fails if the inputs would be large.
absl::StatusOr<std::vector<runtime::Value>> RandomInputs(const ir::Program& program, Dice& dice,
                                                         runtime::Context& context);

}  // namespace eddy::fuzz

#endif  // EDDY_TESTS_FUZZ_INPUTS_H_
