// Prints the op table as JSON, for the generators of the clients' wrappers and of docs/ops.md.
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/ir/op_table.h"
#include "core/ir/program.h"

namespace eddy::ir {
namespace {

std::string String(std::string_view text) {
  return '"' + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
}

std::string List(const std::vector<std::string>& items) { return '[' + absl::StrJoin(items, ", ") + ']'; }

std::string Row(const OpInfo& op) {
  constexpr std::string_view kOperands[] = {"data", "mask", "index", "offset", "size", "array", "element", "any"};
  constexpr std::string_view kAttributes[] = {"int", "bool", "ints", "string", "dtype", "tensor"};
  constexpr std::string_view kResults[] = {"same", "bool", "i64", "attribute"};
  constexpr std::string_view kTraits[] = {"composite", "effect", "no_gradient", "plumbing"};
  std::vector<std::string> operands, attributes, dtypes, traits;
  for (const OperandInfo& operand : op.operands) {
    operands.push_back(absl::StrFormat(R"({"name": "%s", "kind": "%s", "variadic": %v})", operand.name,
                                       kOperands[static_cast<int>(operand.kind)], operand.variadic));
  }
  for (const AttrUse& use : op.attributes) {
    attributes.push_back(absl::StrFormat(R"({"name": "%s", "kind": "%s", "required": %v})", Info(use.attr).name,
                                         kAttributes[static_cast<int>(Info(use.attr).kind)], use.required));
  }
  for (DType dtype : kAllDTypes) {
    if (Contains(op.dtypes, dtype)) dtypes.push_back(String(Name(dtype)));
  }
  for (size_t bit = 0; bit < std::size(kTraits); ++bit) {
    if ((op.traits >> bit & 1) != 0) traits.push_back(String(kTraits[bit]));
  }
  return absl::StrFormat(R"({"name": "%s", "group": "%s", "rule": "%s", "operands": %s, "attributes": %s, )"
                         R"("dtype_set": "%s", "dtypes": %s, "result_dtype": "%s", "traits": %s, "summary": %s})",
                         op.name, op.group, Name(op.rule), List(operands), List(attributes), Name(op.dtypes),
                         List(dtypes), kResults[static_cast<int>(op.result)], List(traits), String(op.summary));
}

}  // namespace
}  // namespace eddy::ir

int main() {
  std::vector<std::string> rows;
  for (const eddy::ir::OpInfo& op : eddy::ir::OpTable()) {
    if (!op.Has(eddy::ir::kInternal)) rows.push_back(eddy::ir::Row(op));
  }
  std::cout << "{\"ir_version\": " << eddy::ir::kIrVersion << ", \"ops\": [\n"
            << absl::StrJoin(rows, ",\n") << "\n]}\n";
}
