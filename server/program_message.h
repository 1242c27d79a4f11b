// Describes loaded programs.
#ifndef EDDY_SERVER_PROGRAM_MESSAGE_H_
#define EDDY_SERVER_PROGRAM_MESSAGE_H_

#include "server/call.h"

namespace eddy::server {

// These take a core.
absl::Status Describe(Call& call, std::string_view handle, const StoredProgram& stored, v1::LoadedProgram& out);
// Under a new handle.
absl::Status StoreProgram(Call& call, const StoredProgram& stored, v1::LoadedProgram& out);

}  // namespace eddy::server

#endif  // EDDY_SERVER_PROGRAM_MESSAGE_H_
