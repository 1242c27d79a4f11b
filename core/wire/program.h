// The protobuf form of programs.
#ifndef EDDY_CORE_WIRE_PROGRAM_H_
#define EDDY_CORE_WIRE_PROGRAM_H_

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/ir/program.h"
#include "eddy/v1/program.pb.h"

namespace eddy::wire {

// Decodes and verifies.
absl::StatusOr<std::unique_ptr<ir::Program>> DecodeProgram(const v1::Program& message);

// The bytes of a v1::Program, for a verified program. Once they are more than `limit`, the rest of the ops are left
// out.
std::string SerializeProgram(const ir::Program& program, size_t limit);

}  // namespace eddy::wire

#endif  // EDDY_CORE_WIRE_PROGRAM_H_
