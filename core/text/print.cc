#include <algorithm>
#include <charconv>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/text/lexer.h"
#include "core/text/text.h"

namespace eddy::text {
namespace {

using ir::Value;

std::string String(std::string_view text) { return absl::StrCat("\"", absl::CEscape(text), "\""); }

// A name that could be taken for a number is quoted too.
std::string Name(std::string_view name) {
  const bool word =
      !name.empty() && (absl::ascii_isalpha(name[0]) || name[0] == '_') && std::ranges::all_of(name, IsWordCharacter);
  return word ? std::string(name) : String(name);
}

// The fewest digits that read back as the same element. Reading goes through a double, which can round twice.
std::string Element(const ir::Literal& literal, int64_t index) {
  if (literal.dtype() == ir::DType::kBool) return literal.IntAt(index) != 0 ? "true" : "false";
  if (!ir::IsFloat(literal.dtype())) return absl::StrCat(literal.IntAt(index));
  const double value = literal.FloatAt(index);
  char digits[32];
  if (literal.dtype() != ir::DType::kF64) {
    std::string brief(digits, std::to_chars(digits, std::end(digits), static_cast<float>(value)).ptr);
    if (double read = 0; absl::SimpleAtod(brief, &read) && static_cast<float>(read) == value) return brief;
  }
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

struct AttributePrinter {
  std::string operator()(int64_t value) const { return absl::StrCat(value); }
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(const ir::Ints& values) const { return absl::StrCat("[", absl::StrJoin(values, ", "), "]"); }
  std::string operator()(const std::string& value) const { return String(value); }
  std::string operator()(ir::DType dtype) const { return std::string(ir::Name(dtype)); }
  std::string operator()(const ir::Literal& literal) const {
    std::string text = ir::ToString({literal.dtype(), literal.shape()});
    if (literal.shape().empty()) return absl::StrCat(text, " ", Element(literal, 0));
    text += " [";
    for (int64_t i = 0; i < ir::ElementCount(literal.shape()); ++i)
      absl::StrAppend(&text, i > 0 ? ", " : "", Element(literal, i));
    return text + "]";
  }
};

class Printer {
 public:
  Printer(const ir::Program& program, const PrintOptions& options)
      : program_(program),
        options_(options),
        names_(program.value_count()),
        input_names_(program.input_names.begin(), program.input_names.end()) {
    for (size_t i = 0; i < program.input_names.size(); ++i) {
      names_[program.body().arguments[i]->id] = "%" + Name(program.input_names[i]);
    }
  }

  std::string Run() && {
    absl::StrAppend(&text_, "eddy ", ir::kIrVersion, "\n");
    PrintRegion(program_.body(), "");
    return std::move(text_) + "\n";
  }

 private:
  // Values are numbered as they are first printed.
  const std::string& NameOf(const Value* value) {
    std::string& name = names_[value->id];
    if (!name.empty()) return name;
    while (input_names_.contains(absl::StrCat(next_number_))) ++next_number_;
    return name = absl::StrCat("%", next_number_++);
  }

  std::string TypeOf(const Value* value) const {
    const auto size = [&](std::string* out, ir::Dim dim) {
      const std::string_view name = program_.SymbolName(dim);
      *out += ir::IsStatic(dim) ? absl::StrCat(dim) : name.empty() ? "?" : Name(name);
    };
    std::string text;
    for (int level = 0; level < value->type.depth; ++level) text += "array<";
    return absl::StrCat(text, ir::Name(value->type.dtype), "[", absl::StrJoin(value->type.shape, ", ", size), "]",
                        std::string(value->type.depth, '>'));
  }

  template <typename Describe>
  std::string Each(const ir::Values& values, Describe describe) {
    return absl::StrJoin(values, ", ", [&](std::string* out, const Value* value) {
      if (text_.size() + out->size() <= options_.limit) *out += describe(value);
    });
  }
  std::string Names(const ir::Values& values) {
    return Each(values, [&](const Value* value) { return NameOf(value); });
  }

  void PrintOp(const ir::Op& op, const std::string& indent) {
    if (text_.size() > options_.limit) return;
    text_ += indent;
    if (!op.results.empty()) absl::StrAppend(&text_, Names(op.results), " = ");
    std::string arguments = Names(op.operands);
    for (const ir::AttrUse& use : op.info().attributes) {
      const ir::Attribute& value = *op.Find(use.attr);
      if (const bool* flag = std::get_if<bool>(&value); flag != nullptr && !*flag && !use.required) continue;
      absl::StrAppend(&arguments, arguments.empty() ? "" : ", ", ir::Info(use.attr).name, "=",
                      std::visit(AttributePrinter(), value));
    }
    absl::StrAppend(&text_, op.info().name, "(", arguments, ")");
    if (!op.results.empty() && op.kind != ir::OpKind::kConstant) {
      absl::StrAppend(&text_, " : ", Each(op.results, [&](const Value* value) { return TypeOf(value); }));
    }
    if (options_.locations && !op.location.file.empty())
      absl::StrAppend(&text_, " at ", String(op.location.file), ":", op.location.line);
    for (const ir::Region* region : op.regions) {
      text_ += ' ';
      PrintRegion(*region, indent);
    }
    text_ += '\n';
  }

  void PrintRegion(const ir::Region& region, const std::string& indent) {
    if (!region.arguments.empty()) {
      const auto typed = [&](const Value* value) { return absl::StrCat(NameOf(value), ": ", TypeOf(value)); };
      absl::StrAppend(&text_, "(", Each(region.arguments, typed), ") ");
    }
    text_ += "{\n";
    const std::string inner = indent + "  ";
    for (const ir::Op* op : region.ops) PrintOp(*op, inner);
    absl::StrAppend(&text_, inner, "yield");
    for (size_t i = 0; i < region.results.size(); ++i) {
      absl::StrAppend(&text_, i > 0 ? ", " : " ", NameOf(region.results[i]));
      if (region.parent == nullptr && program_.output_names[i] != absl::StrCat("output_", i)) {
        absl::StrAppend(&text_, " as ", Name(program_.output_names[i]));
      }
    }
    absl::StrAppend(&text_, "\n", indent, "}");
  }

  const ir::Program& program_;
  const PrintOptions& options_;
  std::vector<std::string> names_;
  const absl::flat_hash_set<std::string_view> input_names_;
  int next_number_ = 0;
  std::string text_;
};

}  // namespace

std::string Print(const ir::Program& program, const PrintOptions& options) { return Printer(program, options).Run(); }

}  // namespace eddy::text
