#include "core/ir/verifier.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/ir/error.h"
#include "core/ir/op_check.h"
#include "core/ir/paced_containers.h"
#include "core/ir/shape_rules.h"

namespace eddy::ir {
namespace {

// Bounds the work of the fixed point, which a contrived program could make quadratic.
constexpr int64_t kVisitsPerValue = 32;
constexpr int64_t kSpareVisits = int64_t{2} * kMaxOps;

DType ResultDTypeOf(const Op& op) {
  switch (op.info().result) {
    case ResultDType::kSame:
      return OpDType(op);
    case ResultDType::kBool:
      return DType::kBool;
    case ResultDType::kI64:
      return DType::kI64;
    case ResultDType::kAttribute:
      return op.dtype();
  }
}

std::vector<Type> ResultTypes(Program& program, const Op& op, Type type) {
  const int depth = op.operands.empty() ? 0 : op.operands[0]->type.depth;
  const auto at_depth = [&](int64_t levels) { return Type{type.dtype, type.shape, static_cast<int>(levels)}; };
  switch (op.info().rule) {
    case TypeRule::kEffect:
      return {};
    case TypeRule::kSame:
    case TypeRule::kAccumulate:
    case TypeRule::kArrayUpdate:
      return {at_depth(depth)};
    case TypeRule::kArrayNew:
      return {at_depth(op.Int(Attr::kDepth))};
    case TypeRule::kArrayUnstack:
      return {at_depth(1)};
    case TypeRule::kArrayRead:
      return {at_depth(depth - 1)};
    case TypeRule::kArrayPop:
      return {at_depth(depth), at_depth(depth - 1)};
    case TypeRule::kTapeAppend:
      return {at_depth(depth), Type{DType::kI64}};
    case TypeRule::kArrayGet:
      return {at_depth(depth - 1), Type{DType::kBool}};
    case TypeRule::kAttention:
      if (op.kind == OpKind::kAttentionGrad) return TypesOf(absl::MakeConstSpan(op.operands).first(3));
      return {type, Type{Widened(type.dtype), Shape(type.shape.begin(), type.shape.end() - 1)}};
    default:
      break;
  }
  if (op.kind != OpKind::kTopK) return {type};
  for (Dim& dim : type.shape) dim = dim == kUnknown ? program.NewSymbol() : dim;
  return {type, Type{DType::kI64, type.shape}};
}

// Sets `conflict` where static sizes break a constraint.
absl::StatusOr<std::vector<Type>> InferPlain(Program& program, Op& op, absl::Status& conflict) {
  EDDY_RETURN_IF_ERROR(CheckAndComplete(op));
  absl::InlinedVector<const Shape*, 8> shapes;
  for (const Value* operand : op.operands) shapes.push_back(&operand->type.shape);
  Ints sizes;
  for (Value* operand : op.SizeOperands()) {
    const Literal* constant = ScalarConstant(operand);
    const absl::Status usable = constant ? CheckSizeOperand(op, operand, constant->IntAt(0)) : absl::OkStatus();
    conflict.Update(usable);
    if (constant == nullptr && operand->as_size == kUnknown) operand->as_size = program.NewSymbol();
    sizes.push_back(!usable.ok() ? program.NewSymbol() : constant ? constant->IntAt(0) : operand->as_size);
  }
  Type type{ResultDTypeOf(op)};
  const absl::Status inferred = InferShape(op, shapes, sizes, type.shape);
  if (type.rank() > kMaxRank) return CheckShapeFits(type.shape);
  if (!CheckShapeFits(type.shape).ok()) std::ranges::fill(type.shape, kUnknown);
  conflict.Update(inferred);
  return ResultTypes(program, op, std::move(type));
}

class Inference {
 public:
  Inference(Program& program, bool strict)
      : program_(program), strict_(strict), varying_(PacedVector<Varying>(program.value_count())) {}

  absl::Status Run() {
    if (strict_) {
      EDDY_RETURN_IF_ERROR(CheckSignature());
      declared_ = PacedVector<std::optional<Type>>(program_.value_count());
    }
    for (Value* input : program_.body().arguments) {
      // A part that was cut out of another program still knows which of its inputs are sizes of others.
      const Dim as_size = input->as_size;
      AssignType(program_, *input, input->type);
      input->as_size = as_size;
    }
    // What is declared is noted first, because a loop's types are overwritten on each pass round it.
    ForEachOp(program_.body(), [&](const Op& op) { NoteDeclarations(op); });
    return InferRegion(program_.body());
  }

 private:
  absl::Status CheckSignature() {
    const Region& body = program_.body();
    if (program_.output_names.empty()) {
      for (size_t i = 0; i < body.results.size(); ++i) program_.output_names.push_back(absl::StrCat("output_", i));
    }
    if (program_.input_names.size() != body.arguments.size() || program_.output_names.size() != body.results.size()) {
      return InvalidProgram("the program has ", body.arguments.size(), " inputs and ", body.results.size(),
                            " outputs, but ", program_.input_names.size(), " and ", program_.output_names.size(),
                            " names for them");
    }
    Sharded<absl::flat_hash_set<std::string_view>> outputs, inputs;
    for (const std::string& name : program_.output_names) {
      Pace();
      if (!outputs.For(name).insert(name).second) return InvalidProgram("two outputs are named ", Quoted(name));
    }
    for (size_t i = 0; i < body.arguments.size(); ++i) {
      Pace();
      const std::string& name = program_.input_names[i];
      if (name.empty()) return InvalidProgram("input ", i, " has no name");
      if (!inputs.For(name).insert(name).second) return InvalidProgram("two inputs are named ", Quoted(name));
      if (!body.arguments[i]->typed) return InvalidProgram("the input ", Quoted(name), " has no type");
      const absl::Status fits = CheckShapeFits(body.arguments[i]->type.shape);
      if (!fits.ok()) return WithContext(fits, absl::StrCat("input ", Quoted(name)));
    }
    return absl::OkStatus();
  }

  void NoteDeclarations(const Op& op) {
    const auto note = [&](const Values& values) {
      for (const Value* value : values) {
        if (strict_ && value->typed) declared_[value->id] = value->type;
      }
    };
    note(op.results);
    for (const Region* region : op.regions) {
      note(region->arguments);
      for (const Value* argument : region->arguments) {
        if (!argument->typed) continue;
        for (int axis = 0; axis < std::min(argument->type.rank(), kMaxRank); ++axis) {
          if (!IsStatic(argument->type.shape[axis])) varying_[argument->id].declared |= uint64_t{1} << axis;
        }
      }
    }
  }

  absl::Status Define(Value& value, const Type& type, std::string_view role, size_t index) {
    if (strict_ && declared_[value.id].has_value() && !declared_[value.id]->CompatibleWith(type)) {
      return InvalidProgram(role, " ", index, " is declared as ", ToString(*declared_[value.id]), ", but is ",
                            ToString(type));
    }
    AssignType(program_, value, type);
    return absl::OkStatus();
  }

  absl::Status Visit(size_t count) {
    Pace();
    visits_ += static_cast<int64_t>(count);
    if (visits_ <= kVisitsPerValue * program_.value_count() + kSpareVisits) return absl::OkStatus();
    return Error(Reason::kLimitExceeded, "inferring the program's sizes takes too many passes round its loops");
  }

  absl::Status InferRegion(const Region& region) {
    EDDY_RETURN_IF_ERROR(Visit(1 + region.arguments.size() + region.results.size() / 4));
    for (Op* op : region.ops) {
      if (absl::Status status = InferOp(*op); !status.ok()) return AtOp(status, *op);
    }
    return absl::OkStatus();
  }

  absl::Status InferOp(Op& op) {
    EDDY_RETURN_IF_ERROR(Visit(1 + (op.operands.size() + op.results.size()) / 4));

    absl::Status conflict;
    EDDY_ASSIGN_OR_RETURN(const std::vector<Type> types, InferTypes(op, conflict));
    if (strict_) EDDY_RETURN_IF_ERROR(conflict);
    if (op.results.size() != types.size())
      return InvalidProgram("has ", types.size(), " results, but names ", op.results.size());
    for (size_t i = 0; i < types.size(); ++i) EDDY_RETURN_IF_ERROR(Define(*op.results[i], types[i], "result", i));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Type>> InferTypes(Op& op, absl::Status& conflict) {
    switch (op.info().rule) {
      case TypeRule::kBranch:
        return InferBranches(op);
      case TypeRule::kLoop:
        return InferLoop(op);
      case TypeRule::kVjp:
        return InferVjp(op);
      case TypeRule::kPullback:
        return InferPullback(op);
      case TypeRule::kCustomVjp:
        return InferCustomVjp(op);
      case TypeRule::kCustomGradient:
        return InferCustomGradient(op);
      case TypeRule::kCheckpoint:
        return InferCheckpoint(op);
      default:
        return InferPlain(program_, op, conflict);
    }
  }

  absl::Status InferCall(const Region& region, const std::vector<Type>& given) {
    if (region.arguments.size() != given.size()) {
      return InvalidProgram("a region is given ", given.size(), " values, but takes ", region.arguments.size());
    }
    for (size_t i = 0; i < given.size(); ++i)
      EDDY_RETURN_IF_ERROR(Define(*region.arguments[i], given[i], "argument", i));
    return InferRegion(region);
  }

  absl::StatusOr<std::vector<Type>> InferVjp(Op& op) {
    EDDY_RETURN_IF_ERROR(CheckAndComplete(op));
    EDDY_RETURN_IF_ERROR(InferCall(*op.regions[0], TypesOf(op.operands)));
    return TypesOf(op.regions[0]->results);
  }

  static absl::StatusOr<std::vector<Type>> InferPullback(Op& op) {
    EDDY_RETURN_IF_ERROR(CheckAndComplete(op));
    std::vector<Type> types;
    for (const Value* primal : op.operands[0]->op->operands) types.push_back(GradientType(primal->type));
    return types;
  }

  absl::Status InferRule(const Region& rule, const std::vector<Type>& given, absl::Span<Value* const> primals) {
    EDDY_RETURN_IF_ERROR(InferCall(rule, given));
    if (rule.results.size() != primals.size()) {
      return InvalidProgram("the rule must give ", primals.size(), " gradients, but gives ", rule.results.size());
    }
    for (size_t i = 0; i < primals.size(); ++i) {
      const Type &gradient = rule.results[i]->type, &primal = primals[i]->type;
      if (strict_ ? gradient.CompatibleWith(primal) : gradient.SameKind(primal)) continue;
      return InvalidProgram("the rule's gradient ", i, " must be ", ToString(primal), ", but is ", ToString(gradient));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Type>> InferCustomVjp(Op& op) {
    EDDY_ASSIGN_OR_RETURN(std::vector<Type> types, InferVjp(op));
    if (types.size() < op.results.size()) return types;
    std::vector<Type> given(types.begin() + std::ssize(op.results), types.end());
    types.resize(op.results.size());
    for (const Type& type : types) {
      if (IsFloat(type.dtype)) given.push_back(GradientType(type));
    }
    EDDY_RETURN_IF_ERROR(InferRule(*op.regions[1], given, op.operands));
    return types;
  }

  absl::StatusOr<std::vector<Type>> InferCustomGradient(Op& op) {
    EDDY_RETURN_IF_ERROR(CheckAndComplete(op));
    const CustomGradient parts(op);
    const std::vector<Type> types = TypesOf(parts.outputs);
    std::vector<Type> given = types;
    for (const auto values : {parts.outputs, parts.inputs}) {
      for (const Value* value : values) given.push_back(GradientType(value->type));
    }
    EDDY_RETURN_IF_ERROR(InferRule(*op.regions[0], given, parts.inputs));
    return types;
  }

  absl::StatusOr<std::vector<Type>> InferCheckpoint(Op& op) {
    EDDY_RETURN_IF_ERROR(CheckAndComplete(op));
    // Symbols count down, so those below this one are the region's own, which must not escape it.
    const Dim newest_outside = program_.NewSymbol();
    EDDY_RETURN_IF_ERROR(InferCall(*op.regions[0], {}));
    std::vector<Type> types = TypesOf(op.regions[0]->results);
    for (Type& type : types)
      std::ranges::replace_if(type.shape, [&](Dim dim) { return dim < newest_outside; }, kUnknown);
    return types;
  }

  absl::StatusOr<std::vector<Type>> InferBranches(Op& op) {
    EDDY_RETURN_IF_ERROR(CheckAndComplete(op));
    std::vector<Type> types;
    for (const Region* branch : op.regions) {
      if (!branch->arguments.empty()) return InvalidProgram("a branch takes no arguments");
      EDDY_RETURN_IF_ERROR(InferRegion(*branch));
      if (branch == op.regions[0]) types = TypesOf(branch->results);
      if (branch->results.size() != types.size()) {
        return InvalidProgram("one branch yields ", types.size(), " values, and another ", branch->results.size());
      }
      for (size_t i = 0; i < types.size(); ++i) {
        const Type& type = branch->results[i]->type;
        if (!type.SameKind(types[i])) {
          return InvalidProgram("result ", i, " is ", ToString(types[i]), " in one branch, and ", ToString(type),
                                " in another");
        }
        types[i] = Join(types[i], type);
      }
    }
    // A lone branch's own symbols would otherwise escape it.
    if (op.regions.size() == 1) {
      for (Type& type : types) std::ranges::replace_if(type.shape, IsSymbol, kUnknown);
    }
    return types;
  }

  // The type of a loop's state on every trip, as far as is known.
  Type CarriedType(const Op& loop, size_t index) const {
    Type type = loop.operands[index]->type;
    const Varying& varying = varying_[Body(loop).arguments[index]->id];
    const uint64_t declared = varying.declared | varying_[Condition(loop).arguments[index]->id].declared;
    for (int axis = 0; axis < type.rank(); ++axis) {
      const uint64_t mask = varying.found | (IsStatic(type.shape[axis]) ? declared : 0);
      if ((mask >> axis & 1) != 0) type.shape[axis] = kUnknown;
    }
    return type;
  }

  absl::Status InferWithState(const Op& loop, const Region& region) {
    for (size_t i = 0; i < loop.operands.size(); ++i) {
      EDDY_RETURN_IF_ERROR(Define(*region.arguments[i], CarriedType(loop, i), "carried value", i));
    }
    return InferRegion(region);
  }

  // Marks the sizes that the body does not preserve, and says whether any mark is new. Marks are never taken back, even
  // when an outer loop goes round again, which keeps nested loops from taking exponential time.
  absl::StatusOr<bool> Widen(const Op& loop) {
    const Region& body = Body(loop);
    bool widened = false;
    for (size_t i = 0; i < loop.operands.size(); ++i) {
      const Type carried = CarriedType(loop, i);
      const Type& next = body.results[i]->type;
      if (!next.SameKind(carried)) {
        return InvalidProgram("carried value ", i, " starts as ", ToString(carried), ", but the body yields ",
                              ToString(next));
      }
      for (int axis = 0; axis < carried.rank(); ++axis) {
        if (carried.shape[axis] == kUnknown || carried.shape[axis] == next.shape[axis]) continue;
        varying_[body.arguments[i]->id].found |= uint64_t{1} << axis;
        widened = true;
      }
    }
    return widened;
  }

  absl::StatusOr<std::vector<Type>> InferLoop(Op& op) {
    EDDY_RETURN_IF_ERROR(CheckAndComplete(op));
    const size_t count = op.operands.size();
    for (const Region* region : op.regions) {
      if (region->arguments.size() != count) {
        return InvalidProgram("carries ", count, " values, but a region takes ", region->arguments.size());
      }
    }
    if (Body(op).results.size() != count) {
      return InvalidProgram("carries ", count, " values, but the body yields ", Body(op).results.size());
    }
    for (bool widened = true; widened;) {
      EDDY_RETURN_IF_ERROR(InferWithState(op, Body(op)));
      EDDY_ASSIGN_OR_RETURN(widened, Widen(op));
    }
    EDDY_RETURN_IF_ERROR(InferWithState(op, Condition(op)));
    const Values& verdict = Condition(op).results;
    if (verdict.size() != 1 || verdict[0]->type != Type{DType::kBool}) {
      return InvalidProgram("the condition must yield one bool[], but yields ",
                            verdict.size() == 1 ? ToString(verdict[0]->type) : absl::StrCat(verdict.size(), " values"));
    }
    std::vector<Type> types;
    for (size_t i = 0; i < count; ++i) types.push_back(CarriedType(op, i));
    return types;
  }

  // Sets of axes of a loop's argument.
  struct Varying {
    uint64_t declared = 0;
    uint64_t found = 0;
  };

  Program& program_;
  const bool strict_;
  std::vector<std::optional<Type>> declared_;
  std::vector<Varying> varying_;
  int64_t visits_ = 0;
};

}  // namespace

absl::Status Verify(Program& program) { return Inference(program, /*strict=*/true).Run(); }
absl::Status Reinfer(Program& program) { return Inference(program, /*strict=*/false).Run(); }

absl::StatusOr<std::vector<Type>> InferResults(Program& program, Op& op) {
  absl::Status conflict;
  return InferPlain(program, op, conflict);
}

void AssignType(Program& program, Value& value, Type type) {
  Pace();
  for (Dim& dim : type.shape) {
    if (dim == kUnknown && type.is_tensor()) dim = program.NewSymbol();
  }
  value.type = std::move(type);
  value.typed = true;
  const bool is_size = value.op != nullptr && value.op->kind == OpKind::kSize;
  value.as_size = is_size ? value.op->operands[0]->type.shape[value.op->axis()] : kUnknown;
}

Type GradientType(Type type) {
  if (type.is_array()) std::ranges::fill(type.shape, kUnknown);
  return type;
}

Type Join(Type a, const Type& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) a.shape[axis] = kUnknown;
  }
  return a;
}

}  // namespace eddy::ir
