#include "core/text/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/ir/error.h"
#include "core/ir/paced_containers.h"
#include "core/ir/reader.h"

namespace eddy::text {
namespace {

// Longer than any name, and than any number needs to be. A word is scanned no further.
constexpr size_t kLongestWord = 4096;

absl::Status CheckWord(std::string_view word) {
  if (word.size() <= kLongestWord) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the word ", Quoted(word), " is longer than the limit of ", kLongestWord,
               " bytes");
}

}  // namespace

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-' || c == '+'; }

Lexer::Lexer(std::string_view text) : rest_(absl::StripPrefix(text, "\xEF\xBB\xBF")) { Advance(0); }

void Lexer::Advance(size_t length) {
  rest_.remove_prefix(length);
  for (bool in_comment = false; !rest_.empty(); rest_.remove_prefix(1)) {
    in_comment = At('#') || (in_comment && !At('\n') && !At('\r'));
    if (!in_comment && !absl::ascii_isspace(rest_[0])) return;
    if (At('\n')) ++line_;
    if (rest_.size() % ir::kBytesPerStep == 0) ir::Pace();
  }
}

std::string_view Lexer::NextWord() const {
  const std::string_view near = rest_.substr(0, kLongestWord + 1);
  return near.substr(0, std::ranges::find_if_not(near, IsWordCharacter) - near.begin());
}

bool Lexer::Accept(char symbol) {
  if (!At(symbol)) return false;
  Advance(1);
  return true;
}

bool Lexer::AcceptWord(std::string_view word) {
  if (NextWord() != word) return false;
  Advance(word.size());
  return true;
}

absl::Status Lexer::Expect(char symbol) {
  return Accept(symbol) ? absl::OkStatus() : Unexpected(Quoted(std::string_view(&symbol, 1)));
}

absl::StatusOr<std::string_view> Lexer::Word(std::string_view what) {
  const std::string_view word = NextWord();
  if (word.empty()) return Unexpected(what);
  Advance(word.size());
  return word;
}

absl::StatusOr<int64_t> Lexer::Integer() {
  int64_t value = 0;
  const std::string_view word = NextWord();
  EDDY_RETURN_IF_ERROR(CheckWord(word));
  if (!absl::SimpleAtoi(word, &value)) return Unexpected("an integer");
  Advance(word.size());
  return value;
}

absl::StatusOr<double> Lexer::Real() {
  double value = 0;
  const std::string_view word = NextWord();
  EDDY_RETURN_IF_ERROR(CheckWord(word));
  if (!absl::SimpleAtod(word, &value)) return Unexpected("a number");
  Advance(word.size());
  return value;
}

absl::StatusOr<std::string> Lexer::String() {
  if (!At('"')) return Unexpected("a string");
  size_t end = 1;
  while (end < rest_.size() && rest_[end] != '"' && rest_[end] != '\n') {
    // A printed byte takes at most four characters.
    EDDY_RETURN_IF_ERROR(ir::CheckAttributeLength(end / 4));
    end += rest_[end] == '\\' ? 2 : 1;
  }
  if (end >= rest_.size() || rest_[end] != '"')
    return Error(Reason::kInvalidProgram, "a string does not end on its line");
  std::string value;
  if (!absl::CUnescape(rest_.substr(1, end - 1), &value) || !IsUtf8(value)) {
    return Error(Reason::kInvalidProgram, "a string has a bad escape, or is not UTF-8");
  }
  EDDY_RETURN_IF_ERROR(ir::CheckAttributeLength(value.size()));
  Advance(end + 1);
  return value;
}

absl::StatusOr<std::string> Lexer::Name() {
  EDDY_ASSIGN_OR_RETURN(std::string name, At('"') ? String() : absl::StatusOr<std::string>(Word("a name")));
  EDDY_RETURN_IF_ERROR(ir::CheckName(name));
  return name;
}

absl::Status Lexer::Unexpected(std::string_view wanted) const {
  const std::string_view near = rest_.substr(0, 20);
  const std::string_view next = NextWord().empty() ? near.substr(0, near.find('\n')) : NextWord();
  return Error(Reason::kInvalidProgram, "expected ", wanted, ", but found ",
               AtEnd() ? "the end of the text" : Quoted(next));
}

}  // namespace eddy::text
