// The protobuf form of programs.
#ifndef EDDY_CORE_WIRE_PROGRAM_H_
#define EDDY_CORE_WIRE_PROGRAM_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/ir/program.h"
#include "eddy/v1/program.pb.h"

namespace eddy::wire {

// Decodes and verifies.
absl::StatusOr<std::unique_ptr<ir::Program>> DecodeProgram(const v1::Program& message);

// For a verified program.
v1::Program EncodeProgram(const ir::Program& program);

}  // namespace eddy::wire

#endif  // EDDY_CORE_WIRE_PROGRAM_H_
