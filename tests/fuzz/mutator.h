// Changes to Program messages. libFuzzer sees nothing within protobuf's parser, so changed bytes would seldom get past
// it, and changed fields seldom past the verifier. Most of these changes know the op table, and may leave it valid.
#ifndef EDDY_TESTS_FUZZ_MUTATOR_H_
#define EDDY_TESTS_FUZZ_MUTATOR_H_

#include "eddy/v1/program.pb.h"
#include "tests/fuzz/dice.h"

namespace eddy::fuzz {

// These take any messages, however malformed.
void Mutate(v1::Program& program, Dice& dice);
// Puts the guest's body somewhere within the host.
void Graft(v1::Program& host, v1::Program guest, Dice& dice);

}  // namespace eddy::fuzz

#endif  // EDDY_TESTS_FUZZ_MUTATOR_H_
