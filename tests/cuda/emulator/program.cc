#include "tests/cuda/emulator/program.h"

#include <cstdint>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace eddy::emulator {
namespace {

// A cubin is the magic, the body's size and digest, and the body. That is strings with a zero between each two: the
// source, the options, an empty one, and the name and the text of each header.
constexpr std::string_view kMagic = "\177ELF of Eddy's emulator";
constexpr size_t kDigestBytes = 32;
constexpr std::string_view kZero("\0", 1);

// The position of the parenthesis that closes the one at `open`, and of the first comma directly inside.
std::pair<size_t, size_t> FindCloseAndComma(std::string_view text, size_t open) {
  size_t comma = text.npos;
  for (size_t at = open, depth = 0; at < text.size(); ++at) {
    if (text[at] == '(') ++depth;
    if (text[at] == ',' && depth == 1 && comma == text.npos) comma = at;
    if (text[at] == ')' && --depth == 0) return {at, comma};
  }
  return {text.npos, comma};
}

void FindKernel(Program& program) {
  const std::string_view source = program.source;
  program.linkage_offset = source.rfind(kLinkage, source.rfind("__global__"));
  for (size_t open = program.linkage_offset; (open = source.find('(', open)) != source.npos;) {
    const std::string_view before = absl::StripTrailingAsciiWhitespace(source.substr(0, open));
    const std::string_view word = before.substr(before.find_last_of(" \t\n)") + 1);
    if (word != "__launch_bounds__") {
      program.name = word;
      return;
    }
    const auto [close, comma] = FindCloseAndComma(source, open);
    program.launch_bound = source.substr(open + 1, std::min(close, comma) - open - 1);
    open = close;
  }
}

std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || absl::ascii_iscntrl(c)) {
      quoted += c == '\n' ? "\\n" : absl::StrFormat("\\u%04x", c);
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

}  // namespace

std::string MakeCubin(const Program& program) {
  std::string body = absl::StrCat(program.source, kZero);
  for (const std::string& option : program.options) absl::StrAppend(&body, option, kZero);
  for (const auto& [name, text] : program.headers) absl::StrAppend(&body, kZero, name, kZero, text);
  const uint64_t size = body.size();
  return absl::StrCat(kMagic, std::string_view(reinterpret_cast<const char*>(&size), sizeof(size)), Digest(body), body);
}

std::optional<Program> ParseCubin(const void* image) {
  const char* at = static_cast<const char*>(image);
  if (at == nullptr || std::strncmp(at, kMagic.data(), kMagic.size()) != 0) return std::nullopt;
  uint64_t size;
  std::memcpy(&size, at += kMagic.size(), sizeof(size));
  Program program;
  program.digest.assign(at += sizeof(size), kDigestBytes);
  const std::string_view body(at + kDigestBytes, size);
  if (Digest(body) != program.digest) return std::nullopt;
  const std::vector<std::string_view> parts = absl::StrSplit(body, '\0');
  program.source = parts[0];
  size_t next = 1;
  for (; !parts[next].empty(); ++next) program.options.emplace_back(parts[next]);
  for (++next; next < parts.size(); next += 2) program.headers.emplace(parts[next], parts[next + 1]);
  FindKernel(program);
  return program;
}

std::string ToJson(const Program& program) {
  const auto quote = [](std::string* out, const std::string& text) { *out += Quote(text); };
  return absl::StrCat("{\"source\": ", Quote(program.source), ", \"headers\": {",
                      absl::StrJoin(program.headers, ", ", absl::PairFormatter(quote, ": ", quote)),
                      "}, \"options\": [", absl::StrJoin(program.options, ", ", quote), "]}\n");
}

// FNV-1a.
std::string Digest(std::string_view text) {
  constexpr __uint128_t kPrime = (__uint128_t{1} << 88) + 0x13B;
  __uint128_t hash = __uint128_t{0x6C62272E07BB0142} << 64 | 0x62B821756295C58D;
  for (const unsigned char byte : text) hash = (hash ^ byte) * kPrime;
  return absl::StrFormat("%016x%016x", static_cast<uint64_t>(hash >> 64), static_cast<uint64_t>(hash));
}

}  // namespace eddy::emulator
