// Changes to messages of any type.
#ifndef EDDY_TESTS_FUZZ_ANY_FIELD_H_
#define EDDY_TESTS_FUZZ_ANY_FIELD_H_

#include "google/protobuf/message.h"
#include "tests/fuzz/dice.h"

namespace eddy::fuzz {

// Sets, adds or removes one field, at any depth.
void MutateAnyField(google::protobuf::Message& message, Dice& dice);

}  // namespace eddy::fuzz

#endif  // EDDY_TESTS_FUZZ_ANY_FIELD_H_
