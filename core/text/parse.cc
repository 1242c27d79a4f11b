#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "core/ir/paced_containers.h"
#include "core/ir/reader.h"
#include "core/ir/verifier.h"
#include "core/text/lexer.h"
#include "core/text/text.h"

namespace eddy::text {
namespace {

using ir::Op;
using ir::Region;

class Parser {
 public:
  Parser(std::string_view text, ir::Program& program) : lexer_(text), program_(program), reader_(program) {}

  absl::Status Run() {
    const absl::Status status = ParseProgram();
    return WithContext(status, absl::StrCat("line ", error_line_ > 0 ? error_line_ : lexer_.line()));
  }

 private:
  absl::Status ParseProgram() {
    if (!lexer_.AcceptWord("eddy")) return lexer_.Unexpected("'eddy' and the IR version");
    EDDY_ASSIGN_OR_RETURN(const int64_t version, lexer_.Integer());
    EDDY_RETURN_IF_ERROR(ir::CheckIrVersion(version));
    EDDY_RETURN_IF_ERROR(ParseRegion(program_.body()));
    return lexer_.AtEnd() ? absl::OkStatus() : lexer_.Unexpected("the end of the text");
  }

  // One or more items between commas.
  absl::Status Items(absl::FunctionRef<absl::Status()> item) {
    do {
      ir::Pace();
      EDDY_RETURN_IF_ERROR(item());
    } while (lexer_.Accept(','));
    return absl::OkStatus();
  }

  absl::Status Enclosed(char open, char close, absl::FunctionRef<absl::Status()> item) {
    EDDY_RETURN_IF_ERROR(lexer_.Expect(open));
    if (!lexer_.At(close)) EDDY_RETURN_IF_ERROR(Items(item));
    return lexer_.Expect(close);
  }

  // For an error that is found after the lexer has moved on from `line`.
  absl::Status OnLine(int line, absl::Status status) {
    if (!status.ok()) error_line_ = line;
    return status;
  }

  absl::StatusOr<std::string> ValueName() {
    EDDY_RETURN_IF_ERROR(lexer_.Expect('%'));
    return lexer_.Name();
  }

  absl::Status ParseUse(ir::Values& uses) {
    const int line = lexer_.line();
    EDDY_ASSIGN_OR_RETURN(const std::string name, ValueName());
    const absl::StatusOr<ir::Value*> value = reader_.Use(name);
    if (value.ok()) uses.push_back(*value);
    EDDY_RETURN_IF_ERROR(ir::CheckWidth(uses.size(), "operands or yielded values"));
    return OnLine(line, value.status());
  }

  absl::StatusOr<ir::DType> ParseDType() {
    const std::optional<ir::DType> dtype = ir::FindDType(lexer_.NextWord());
    if (!dtype.has_value()) return lexer_.Unexpected("a dtype (bool, i8, u8, i32, i64, f16, bf16, f32 or f64)");
    lexer_.AcceptWord(ir::Name(*dtype));
    return *dtype;
  }

  absl::StatusOr<ir::Dim> ParseDim() {
    if (lexer_.Accept('?')) return ir::kUnknown;
    if (lexer_.At('"') ||
        (!lexer_.NextWord().empty() && (absl::ascii_isalpha(lexer_.NextWord()[0]) || lexer_.At('_')))) {
      EDDY_ASSIGN_OR_RETURN(const std::string name, lexer_.Name());
      if (name.empty()) return InvalidProgram("a size's name is empty");
      return ir::NamedSize(program_, name);
    }
    if (lexer_.At('-')) return lexer_.Unexpected("a size (write ? for one that is unknown)");
    return lexer_.Integer();
  }

  absl::StatusOr<ir::Type> ParseType() {
    ir::Type type;
    for (; lexer_.AcceptWord("array"); ++type.depth) {
      if (type.depth == ir::kMaxArrayDepth)
        return Error(Reason::kLimitExceeded, "arrays nest more deeply than ", ir::kMaxArrayDepth);
      EDDY_RETURN_IF_ERROR(lexer_.Expect('<'));
    }
    EDDY_ASSIGN_OR_RETURN(type.dtype, ParseDType());
    EDDY_RETURN_IF_ERROR(Enclosed('[', ']', [&]() -> absl::Status {
      EDDY_ASSIGN_OR_RETURN(type.shape.emplace_back(), ParseDim());
      return ir::CheckShapeFits(type.shape);
    }));
    for (int level = 0; level < type.depth; ++level) EDDY_RETURN_IF_ERROR(lexer_.Expect('>'));
    return type;
  }

  absl::StatusOr<ir::Literal> ParseLiteral() {
    EDDY_ASSIGN_OR_RETURN(const ir::Type type, ParseType());
    if (type.is_array() || !std::ranges::all_of(type.shape, ir::IsStatic))
      return InvalidProgram("a constant must be a tensor of fixed sizes");
    std::vector<double> floats;
    std::vector<int64_t> ints;
    const auto literal = [&](const ir::Shape& shape) {
      return ir::IsFloat(type.dtype) ? ir::Literal::FromFloats(type.dtype, shape, floats)
                                     : ir::Literal::FromInts(type.dtype, shape, ints);
    };
    // A large constant is narrowed to its dtype piece by piece.
    absl::Cord bytes;
    const auto pending = [&] { return std::ssize(floats) + std::ssize(ints); };
    const auto narrow = [&]() -> absl::Status {
      EDDY_ASSIGN_OR_RETURN(const ir::Literal piece, literal({pending()}));
      bytes.Append(piece.bytes());
      floats.clear();
      ints.clear();
      return absl::OkStatus();
    };
    const auto element = [&]() -> absl::Status {
      if (pending() == ir::kBytesPerStep / sizeof(double)) EDDY_RETURN_IF_ERROR(narrow());
      if (ir::IsFloat(type.dtype)) {
        EDDY_ASSIGN_OR_RETURN(floats.emplace_back(), lexer_.Real());
      } else if (type.dtype == ir::DType::kBool) {
        EDDY_ASSIGN_OR_RETURN(ints.emplace_back(), ParseBool());
      } else {
        EDDY_ASSIGN_OR_RETURN(ints.emplace_back(), lexer_.Integer());
      }
      return absl::OkStatus();
    };
    EDDY_RETURN_IF_ERROR(type.rank() == 0 ? element() : Enclosed('[', ']', element));
    if (bytes.empty()) return literal(type.shape);
    EDDY_RETURN_IF_ERROR(narrow());
    return ir::Literal::FromBytes(type.dtype, type.shape, ir::PacedString(bytes));
  }

  absl::StatusOr<bool> ParseBool() {
    if (lexer_.AcceptWord("true")) return true;
    if (lexer_.AcceptWord("false")) return false;
    return lexer_.Unexpected("true or false");
  }

  absl::StatusOr<ir::Ints> ParseInts() {
    ir::Ints ints;
    EDDY_RETURN_IF_ERROR(Enclosed('[', ']', [&]() -> absl::Status {
      EDDY_ASSIGN_OR_RETURN(ints.emplace_back(), lexer_.Integer());
      return ir::CheckAttributeLength(ints.size());
    }));
    return ints;
  }

  absl::Status ParseAttribute(Op& op) {
    EDDY_ASSIGN_OR_RETURN(const std::string_view name, lexer_.Word("an operand or an attribute"));
    const absl::StatusOr<ir::Attr> attr = ir::FindAttribute(op, name);
    if (!attr.ok()) return WithContext(attr.status(), op.info().name);
    if (op.Find(*attr) != nullptr) return InvalidProgram("the attribute ", name, " is given twice");
    EDDY_RETURN_IF_ERROR(lexer_.Expect('='));
    const auto set = [&](auto parsed) -> absl::Status {
      if (!parsed.ok()) return parsed.status();
      op.Set(*attr, *std::move(parsed));
      return absl::OkStatus();
    };
    switch (ir::Info(*attr).kind) {
      case ir::AttrKind::kInt:
        return set(lexer_.Integer());
      case ir::AttrKind::kBool:
        return set(ParseBool());
      case ir::AttrKind::kInts:
        return set(ParseInts());
      case ir::AttrKind::kString:
        return set(lexer_.String());
      case ir::AttrKind::kDType:
        return set(ParseDType());
      case ir::AttrKind::kTensor:
        return set(ParseLiteral());
    }
  }

  absl::Status ParseLocation(Op& op) {
    EDDY_ASSIGN_OR_RETURN(const std::string file, lexer_.Name());
    EDDY_RETURN_IF_ERROR(lexer_.Expect(':'));
    EDDY_ASSIGN_OR_RETURN(const int64_t line, lexer_.Integer());
    if (!std::in_range<int>(line)) return InvalidProgram("the line number ", line, " is out of range");
    op.location = {program_.InternFile(file), static_cast<int>(line)};
    files_.insert(op.location.file.data());
    return ir::CheckNameCount(std::ssize(files_), "files");
  }

  absl::Status ParseOp(Region& region) {
    const int line = lexer_.line();
    std::vector<std::string> names;
    if (lexer_.At('%')) {
      EDDY_RETURN_IF_ERROR(Items([&]() -> absl::Status {
        EDDY_ASSIGN_OR_RETURN(names.emplace_back(), ValueName());
        return ir::CheckWidth(names.size(), "results");
      }));
      EDDY_RETURN_IF_ERROR(lexer_.Expect('='));
    }
    EDDY_ASSIGN_OR_RETURN(const std::string_view name, lexer_.Word("an op, or 'yield'"));
    EDDY_ASSIGN_OR_RETURN(Op * op, reader_.NewOp(name, region, {program_.InternFile("<text>"), line}));
    EDDY_RETURN_IF_ERROR(
        Enclosed('(', ')', [&] { return lexer_.At('%') ? ParseUse(op->operands) : ParseAttribute(*op); }));

    std::vector<ir::Type> types;
    if (lexer_.Accept(':')) {
      EDDY_RETURN_IF_ERROR(Items([&]() -> absl::Status {
        EDDY_ASSIGN_OR_RETURN(types.emplace_back(), ParseType());
        return ir::CheckWidth(types.size(), "types");
      }));
      if (types.size() != names.size())
        return OnLine(line, InvalidProgram(names.size(), " results have ", types.size(), " types"));
    }
    if (lexer_.AcceptWord("at")) EDDY_RETURN_IF_ERROR(ParseLocation(*op));
    while (lexer_.At('(') || lexer_.At('{')) {
      EDDY_ASSIGN_OR_RETURN(Region * inner, reader_.NewRegion(*op));
      EDDY_RETURN_IF_ERROR(ParseRegion(*inner));
    }
    for (size_t i = 0; i < names.size(); ++i) {
      ir::Value* result = program_.AddResult(*op, types.empty() ? std::nullopt : std::optional(types[i]));
      EDDY_RETURN_IF_ERROR(OnLine(line, reader_.Define(names[i], result)));
    }
    return absl::OkStatus();
  }

  absl::Status ParseArgument(Region& region) {
    EDDY_ASSIGN_OR_RETURN(const std::string name, ValueName());
    std::optional<ir::Type> type;
    if (lexer_.Accept(':')) {
      EDDY_ASSIGN_OR_RETURN(type, ParseType());
    }
    if (region.parent == nullptr) program_.input_names.push_back(name);
    EDDY_RETURN_IF_ERROR(ir::CheckWidth(region.arguments.size() + 1, "arguments"));
    return reader_.Define(name, program_.AddArgument(region, std::move(type)));
  }

  absl::Status ParseResult(Region& region) {
    EDDY_RETURN_IF_ERROR(ParseUse(region.results));
    if (region.parent != nullptr) return absl::OkStatus();
    program_.output_names.push_back(absl::StrCat("output_", region.results.size() - 1));
    if (lexer_.AcceptWord("as")) {
      EDDY_ASSIGN_OR_RETURN(program_.output_names.back(), lexer_.Name());
    }
    return absl::OkStatus();
  }

  absl::Status ParseRegion(Region& region) {
    EDDY_RETURN_IF_ERROR(reader_.EnterRegion());
    if (lexer_.At('(')) EDDY_RETURN_IF_ERROR(Enclosed('(', ')', [&] { return ParseArgument(region); }));
    EDDY_RETURN_IF_ERROR(lexer_.Expect('{'));
    while (!lexer_.AcceptWord("yield")) EDDY_RETURN_IF_ERROR(ParseOp(region));
    if (!lexer_.At('}')) EDDY_RETURN_IF_ERROR(Items([&] { return ParseResult(region); }));
    reader_.LeaveRegion();
    return lexer_.Expect('}');
  }

  Lexer lexer_;
  ir::Program& program_;
  ir::Reader<std::string> reader_;
  // The files that ops have named, as the program has interned them.
  absl::flat_hash_set<const void*> files_;
  int error_line_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ir::Program>> Parse(std::string_view text) {
  auto program = std::make_unique<ir::Program>();
  EDDY_RETURN_IF_ERROR(Parser(text, *program).Run());
  EDDY_RETURN_IF_ERROR(ir::Verify(*program));
  return program;
}

}  // namespace eddy::text
