// Checks of values against declared types.
#ifndef EDDY_CORE_RUNTIME_CONFORM_H_
#define EDDY_CORE_RUNTIME_CONFORM_H_

#include <vector>

#include "absl/status/status.h"
#include "core/ir/program.h"
#include "core/runtime/value.h"

namespace eddy::runtime {

// Fails unless a tensor, or each tensor in an array, has the sizes that `shape` fixes. An array keeps to them from
// then on. The value has the rank of `shape`.
absl::Status Conform(Value& value, const ir::Shape& shape, Context& context);

// Fails unless the values have the types of the program's inputs, with one size for each name.
absl::Status ConformInputs(const ir::Program& program, std::vector<Value>& inputs, Context& context);

// The same for one input, on its own.
absl::Status ConformInput(const ir::Program& program, int index, Value& input, Context& context);

}  // namespace eddy::runtime

#endif  // EDDY_CORE_RUNTIME_CONFORM_H_
