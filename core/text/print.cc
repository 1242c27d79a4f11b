#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ir/paced_containers.h"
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

class Printer {
 public:
  Printer(const ir::Program& program, const PrintOptions& options)
      : program_(program), options_(options), names_(ir::PacedVector<std::string>(program.value_count())) {
    for (size_t i = 0; i < program.input_names.size(); ++i, ir::Pace()) {
      input_names_.For(program.input_names[i]).insert(program.input_names[i]);
      names_[program.body().arguments[i]->id] = "%" + Name(program.input_names[i]);
    }
  }

  std::string Run() && {
    Write("eddy ", ir::kIrVersion, "\n");
    PrintRegion(program_.body(), "");
    text_.Append(latest_ + "\n");
    return ir::PacedString(text_);
  }

 private:
  bool IsFull() const { return text_.size() + latest_.size() > options_.limit; }

  template <typename... Parts>
  void Write(const Parts&... parts) {
    ir::Pace();
    if (IsFull()) return;
    absl::StrAppend(&latest_, parts...);
    if (latest_.size() < ir::kBytesPerStep) return;
    // A copy has no room to spare.
    text_.Append(std::string(latest_));
    latest_.clear();
  }

  // Writes what `describe` gives for each index, with commas between.
  template <typename Describe>
  void WriteEach(size_t count, Describe describe) {
    for (size_t i = 0; i < count && !IsFull(); ++i) Write(i > 0 ? ", " : "", describe(i));
  }
  void WriteNames(const ir::Values& values) {
    WriteEach(values.size(), [&](size_t i) { return NameOf(values[i]); });
  }

  // Values are numbered as they are first printed.
  const std::string& NameOf(const Value* value) {
    std::string& name = names_[value->id];
    if (!name.empty()) return name;
    for (; input_names_.contains(absl::StrCat(next_number_)); ++next_number_) ir::Pace();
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

  void PrintAttribute(int64_t value) { Write(value); }
  void PrintAttribute(bool value) { Write(value ? "true" : "false"); }
  void PrintAttribute(const ir::Ints& values) { Write("[", absl::StrJoin(values, ", "), "]"); }
  void PrintAttribute(const std::string& value) { Write(String(value)); }
  void PrintAttribute(ir::DType dtype) { Write(ir::Name(dtype)); }
  void PrintAttribute(const ir::Literal& literal) {
    Write(ir::ToString({literal.dtype(), literal.shape()}), literal.shape().empty() ? " " : " [");
    WriteEach(ir::ElementCount(literal.shape()), [&](int64_t i) { return Element(literal, i); });
    if (!literal.shape().empty()) Write("]");
  }

  void PrintOp(const ir::Op& op, const std::string& indent) {
    Write(indent);
    WriteNames(op.results);
    Write(op.results.empty() ? "" : " = ", op.info().name, "(");
    WriteNames(op.operands);
    bool is_first = op.operands.empty();
    for (const ir::AttrUse& use : op.info().attributes) {
      const ir::Attribute& value = *op.Find(use.attr);
      if (const bool* flag = std::get_if<bool>(&value); flag != nullptr && !*flag && !use.required) continue;
      Write(std::exchange(is_first, false) ? "" : ", ", ir::Info(use.attr).name, "=");
      std::visit([&](const auto& held) { PrintAttribute(held); }, value);
    }
    Write(")");
    if (!op.results.empty() && op.kind != ir::OpKind::kConstant) {
      Write(" : ");
      WriteEach(op.results.size(), [&](size_t i) { return TypeOf(op.results[i]); });
    }
    if (options_.locations && !op.location.file.empty()) Write(" at ", String(op.location.file), ":", op.location.line);
    for (const ir::Region* region : op.regions) {
      Write(" ");
      PrintRegion(*region, indent);
    }
    Write("\n");
  }

  void PrintRegion(const ir::Region& region, const std::string& indent) {
    if (!region.arguments.empty()) {
      Write("(");
      WriteEach(region.arguments.size(),
                [&](size_t i) { return absl::StrCat(NameOf(region.arguments[i]), ": ", TypeOf(region.arguments[i])); });
      Write(") ");
    }
    Write("{\n");
    const std::string inner = indent + "  ";
    for (size_t i = 0; i < region.ops.size() && !IsFull(); ++i) PrintOp(*region.ops[i], inner);
    Write(inner, region.results.empty() ? "yield" : "yield ");
    WriteEach(region.results.size(), [&](size_t i) {
      const bool is_named = region.parent == nullptr && program_.output_names[i] != absl::StrCat("output_", i);
      return absl::StrCat(NameOf(region.results[i]), is_named ? " as " + Name(program_.output_names[i]) : "");
    });
    Write("\n", indent, "}");
  }

  const ir::Program& program_;
  const PrintOptions& options_;
  std::vector<std::string> names_;
  ir::Sharded<absl::flat_hash_set<std::string_view>> input_names_;
  int next_number_ = 0;
  // The text so far is these two.
  absl::Cord text_;
  std::string latest_;
};

}  // namespace

std::string Print(const ir::Program& program, const PrintOptions& options) { return Printer(program, options).Run(); }

}  // namespace eddy::text
