#include "kernels/cuda/body.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "kernels/cuda/layout.h"

namespace eddy::kernels::cuda {
namespace {

using Element = BodyWriter::Element;
using enum ir::OpKind;

// Beside wider elements, more would take too many registers.
constexpr int kWidestMixedPack = 8;

void WriteGroup(const ir::Op& fused, BodyWriter& body) {
  const ir::Region& region = *fused.regions[0];
  const ir::Op* ending = ir::EndingOf(fused);
  absl::flat_hash_map<const ir::Value*, Element> elements;
  for (const ir::Value* argument : region.arguments) elements[argument] = body.Load(argument->type.dtype);
  for (const ir::Op* op : region.ops) {
    if (op == ending) break;
    std::vector<Element> operands;
    for (const ir::Value* operand : op->operands) operands.push_back(elements.at(operand));
    elements[op->result()] = body.Apply(op->kind, op->result()->type.dtype, operands);
  }
  for (const ir::Value* result : region.results) {
    if (result->op != ending) body.Store(elements.at(result));
  }
  if (ending == nullptr) return;
  if (ending->kind != kConcat) return body.Return(elements.at(ending->operands[0]));
  for (const ir::Value* part : ending->operands) body.Store(elements.at(part));
}

}  // namespace

Element BodyWriter::Define(ir::DType dtype, const std::string& expression) {
  Element element = {absl::StrCat("v", elements_++), dtype};
  absl::SubstituteAndAppend(&each_, "      const $0 $1 = $2;\n", Name(dtype), element.name, expression);
  return element;
}

Element BodyWriter::Load(ir::DType dtype) {
  absl::SubstituteAndAppend(&before_, "    const auto x$0 = at.template Load<$1>($0);\n", tensors_.size(), Name(dtype));
  tensors_.push_back(dtype);
  return {absl::StrCat("x", tensors_.size() - 1, ".at[i]"), dtype};
}

Element BodyWriter::Position() { return {"(at.index[0] + i)", ir::DType::kI64}; }

Element BodyWriter::Apply(ir::OpKind kind, ir::DType dtype, absl::Span<const Element> operands) {
  if (kind == kSelect)
    return Define(dtype, absl::Substitute("$0 ? $1 : $2", operands[0].name, operands[1].name, operands[2].name));
  if (ir::IsInteger(dtype) && (kind == kFloorDivide || kind == kRemainder || kind == kPow)) {
    absl::SubstituteAndAppend(&each_, "      if ($0 $1 0) Report(*errors);\n", operands[1].name,
                              kind == kPow ? "<" : "==");
    can_fail_ = true;
  }
  const auto widen = [](std::string* out, const Element& x) { absl::StrAppend(out, "Widen(", x.name, ")"); };
  const std::string value =
      kind == kCast ? operands[0].name
                    : absl::StrCat("op_", ir::Info(kind).name, "(", absl::StrJoin(operands, ", ", widen), ")");
  return Define(dtype, absl::Substitute("Convert<$0>($1)", Name(dtype), value));
}

std::string BodyWriter::Collect(const Element& element) {
  std::string pack = absl::StrCat("y", elements_++);
  absl::SubstituteAndAppend(&before_, "    Pack<$0, kWidth> $1;\n", Name(element.dtype), pack);
  absl::SubstituteAndAppend(&each_, "      $0.at[i] = $1;\n", pack, element.name);
  return pack;
}

void BodyWriter::Store(const Element& element) {
  absl::SubstituteAndAppend(&after_, "    at.Store($0, $1);\n", tensors_.size(), Collect(element));
  tensors_.push_back(element.dtype);
}

void BodyWriter::Return(const Element& element) {
  absl::SubstituteAndAppend(&after_, "    return $0;\n", Collect(element));
  fixed_width_ = std::min(PackWidth(element.dtype), kWidestMixedPack);
}

// The narrowest tensor is moved 16 bytes at a time, but a mask does not count beside others.
int MapWidth(absl::Span<const ir::DType> dtypes) {
  const auto is_byte = [](ir::DType dtype) { return ir::ByteWidth(dtype) == 1; };
  if (std::ranges::all_of(dtypes, is_byte)) return PackWidth(ir::DType::kU8);
  int width = 1;
  for (ir::DType dtype : dtypes) width = std::max(width, dtype == ir::DType::kBool ? 1 : PackWidth(dtype));
  return std::min(width, kWidestMixedPack);
}

// All is loaded before anything is stored, so a result may overwrite an operand.
std::string BodyWriter::Definition() const {
  return absl::Substitute(R"(struct Body {
  static constexpr int kTensors = $0, kWidth = $1;
  template <typename At>
  EDDY_INLINE static auto Run(const At& at, const ErrorSite* errors) {
$2#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
$3    }
$4  }
};
)",
                          tensors_.size(), width(), before_, each_, after_);
}

Source BodyWriter::MapSource(int variant) const {
  return {"map", absl::StrCat("Map<Body, ", Space::RankOf(variant), ">"), Definition()};
}

BodyWriter BodyOf(const ir::Op& op) {
  BodyWriter body;
  if (op.kind == kFused) {
    WriteGroup(op, body);
  } else if (op.kind == kIota) {
    body.Store(body.Apply(kCast, op.dtype(), {body.Position()}));
  } else {
    std::vector<Element> operands;
    for (const ir::Value* operand : op.operands) operands.push_back(body.Load(operand->type.dtype));
    body.Store(body.Apply(op.kind, op.result()->type.dtype, operands));
  }
  return body;
}

}  // namespace eddy::kernels::cuda
