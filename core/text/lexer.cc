#include "core/text/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/ir/error.h"
#include "core/ir/reader.h"

namespace eddy::text {

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-' || c == '+'; }

Lexer::Lexer(std::string_view text) : rest_(absl::StripPrefix(text, "\xEF\xBB\xBF")) { Advance(0); }

void Lexer::Advance(size_t length) {
  rest_.remove_prefix(length);
  while (!rest_.empty() && (absl::ascii_isspace(rest_[0]) || At('#'))) {
    if (At('\n')) ++line_;
    rest_.remove_prefix(At('#') ? std::min(rest_.find_first_of("\r\n"), rest_.size()) : 1);
  }
}

std::string_view Lexer::NextWord() const {
  return rest_.substr(0, std::ranges::find_if_not(rest_, IsWordCharacter) - rest_.begin());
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
  if (!absl::SimpleAtoi(NextWord(), &value)) return Unexpected("an integer");
  Advance(NextWord().size());
  return value;
}

absl::StatusOr<double> Lexer::Real() {
  double value = 0;
  if (!absl::SimpleAtod(NextWord(), &value)) return Unexpected("a number");
  Advance(NextWord().size());
  return value;
}

absl::StatusOr<std::string> Lexer::String() {
  if (!At('"')) return Unexpected("a string");
  size_t end = 1;
  while (end < rest_.size() && rest_[end] != '"' && rest_[end] != '\n') end += rest_[end] == '\\' ? 2 : 1;
  if (end >= rest_.size() || rest_[end] != '"')
    return Error(Reason::kInvalidProgram, "a string does not end on its line");
  std::string value;
  if (!absl::CUnescape(rest_.substr(1, end - 1), &value) || !IsUtf8(value)) {
    return Error(Reason::kInvalidProgram, "a string has a bad escape, or is not UTF-8");
  }
  Advance(end + 1);
  return value;
}

absl::StatusOr<std::string> Lexer::Name() {
  EDDY_ASSIGN_OR_RETURN(std::string name, At('"') ? String() : absl::StatusOr<std::string>(Word("a name")));
  EDDY_RETURN_IF_ERROR(ir::CheckName(name));
  return name;
}

absl::Status Lexer::Unexpected(std::string_view wanted) const {
  const std::string_view next =
      NextWord().empty() ? rest_.substr(0, std::min<size_t>(rest_.find('\n'), 20)) : NextWord();
  return Error(Reason::kInvalidProgram, "expected ", wanted, ", but found ",
               AtEnd() ? "the end of the text" : Quoted(next));
}

}  // namespace eddy::text
