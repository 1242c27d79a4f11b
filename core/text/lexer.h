// The tokens of the text form.
#ifndef EDDY_CORE_TEXT_LEXER_H_
#define EDDY_CORE_TEXT_LEXER_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace eddy::text {

// Names, numbers and keywords are all words.
bool IsWordCharacter(char c);

// A cursor that passes over white space and comments.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  // The line of the next token.
  int line() const { return line_; }
  bool AtEnd() const { return rest_.empty(); }
  bool At(char symbol) const { return rest_.starts_with(symbol); }
  std::string_view NextWord() const;

  // These consume the token if it is next.
  bool Accept(char symbol);
  bool AcceptWord(std::string_view word);

  absl::Status Expect(char symbol);
  // `what` names the token for the error.
  absl::StatusOr<std::string_view> Word(std::string_view what);
  absl::StatusOr<int64_t> Integer();
  absl::StatusOr<double> Real();
  absl::StatusOr<std::string> String();
  // A word, or a string for a name that is no word.
  absl::StatusOr<std::string> Name();

  absl::Status Unexpected(std::string_view wanted) const;

 private:
  void Advance(size_t length);

  std::string_view rest_;
  int line_ = 1;
};

}  // namespace eddy::text

#endif  // EDDY_CORE_TEXT_LEXER_H_
