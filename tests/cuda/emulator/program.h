// What was given to NVRTC, which is all that the emulator's "cubin" holds.
#ifndef EDDY_TESTS_CUDA_EMULATOR_PROGRAM_H_
#define EDDY_TESTS_CUDA_EMULATOR_PROGRAM_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace eddy::emulator {

struct Program {
  std::string source;
  std::map<std::string, std::string> headers;
  std::vector<std::string> options;

  // Found in the source by ParseCubin. The name is that of the one extern "C" kernel, or empty if there is none.
  std::string name;
  std::string launch_bound = "1024";  // An expression.
  size_t linkage_offset = 0;          // Where kLinkage stands.
  std::string digest;                 // Of the whole cubin.
};

inline constexpr std::string_view kLinkage = "extern \"C\"";

std::string MakeCubin(const Program& program);

// Null if `image` did not come from MakeCubin, or has changed since.
std::optional<Program> ParseCubin(const void* image);

std::string ToJson(const Program& program);

// 32 hexadecimal digits, the same in every process.
std::string Digest(std::string_view text);

}  // namespace eddy::emulator

#endif  // EDDY_TESTS_CUDA_EMULATOR_PROGRAM_H_
