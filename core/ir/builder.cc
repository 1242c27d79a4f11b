#include "core/ir/builder.h"

#include <numeric>
#include <utility>

#include "core/ir/verifier.h"

namespace eddy::ir {

Builder Builder::For(const Op& op) const {
  Builder derived = *this;
  derived.location_ = op.location;
  derived.location_.origin = op.location.origin.value_or(op.kind);
  derived.location_.counting = Counting::kPlain;
  return derived;
}

Builder Builder::ForGradientOf(const Op& op) const {
  Builder derived = For(op);
  derived.location_.is_gradient = true;
  derived.location_.is_hoisted = false;
  return derived;
}

Op* Builder::Append(OpKind kind) { return ops_->emplace_back(program_->NewOp(kind, *region_, location_)); }

Value* Builder::Define(Value* value, const Type& type) {
  AssignType(*program_, *value, type);
  return value;
}

Op* Builder::Create(OpKind kind, Values operands, Attributes attributes) {
  Op* op = Append(kind);
  op->operands = std::move(operands);
  op->attributes = std::move(attributes);
  const absl::StatusOr<std::vector<Type>> types = InferResults(*program_, *op);
  if (types.ok()) {
    for (const Type& type : *types) Define(program_->AddResult(*op), type);
    return op;
  }
  status_->Update(AtOp(types.status(), *op));
  // Two results are as many as any op without regions has.
  for (int i = 0; i < 2; ++i) program_->AddResult(*op, op->operands.empty() ? Type() : op->operands[0]->type);
  return op;
}

Value* Builder::Sized(OpKind kind, Values operands, const Values& sizes, Attributes attributes) {
  operands.insert(operands.end(), sizes.begin(), sizes.end());
  return Apply(kind, std::move(operands), std::move(attributes));
}

Value* Builder::Constant(Literal literal) { return Apply(OpKind::kConstant, {}, {{Attr::kValue, std::move(literal)}}); }

Value* Builder::Cast(Value* x, DType dtype) {
  return x->type.dtype == dtype ? x : Apply(OpKind::kCast, {x}, {{Attr::kDType, dtype}});
}

Value* Builder::Reduce(OpKind kind, Value* x, Ints axes, bool keepdims) {
  return Apply(kind, {x}, {{Attr::kAxes, std::move(axes)}, {Attr::kKeepDims, keepdims}});
}

Value* Builder::MatrixTranspose(Value* x) {
  Ints permutation(x->type.rank());
  std::iota(permutation.begin(), permutation.end(), 0);
  if (permutation.size() >= 2) std::swap(permutation.end()[-1], permutation.end()[-2]);
  return Apply(OpKind::kTranspose, {x}, {{Attr::kPermutation, std::move(permutation)}});
}

Value* Builder::Size(Value* x, int axis) {
  const Dim dim = axis < x->type.rank() ? x->type.shape[axis] : kUnknown;
  return IsStatic(dim) ? Int(dim) : Apply(OpKind::kSize, {x}, {{Attr::kAxis, int64_t{axis}}});
}

Values Builder::Sizes(Value* x) {
  Values sizes;
  for (int axis = 0; axis < x->type.rank(); ++axis) sizes.push_back(Size(x, axis));
  return sizes;
}

Value* Builder::Product(const Values& sizes) {
  int64_t factor = 1;
  Value* product = nullptr;
  for (Value* size : sizes) {
    if (const Literal* constant = ScalarConstant(size)) {
      factor *= constant->IntAt(0);
    } else {
      product = product == nullptr ? size : Multiply(product, size);
    }
  }
  return product == nullptr ? Int(factor) : factor == 1 ? product : Multiply(product, Int(factor));
}

Value* Builder::Zeros(DType dtype, const Values& sizes) {
  Value* zero = Constant(Literal::Int(dtype, 0));
  return sizes.empty() ? zero : Broadcast(zero, sizes);
}

Value* Builder::EmptyArray(DType dtype, int depth, Values sizes) {
  for (Value*& size : sizes) size = size == nullptr ? Int(kUnknown) : size;
  return Apply(OpKind::kArrayNew, std::move(sizes), {{Attr::kDType, dtype}, {Attr::kDepth, int64_t{depth}}});
}

Op* Builder::Branch(OpKind kind, Value* selector, int regions) {
  Op* op = Append(kind);
  op->operands = {selector};
  for (int i = 0; i < regions; ++i) program_->AddRegion(*op);
  return op;
}

Value* Builder::AddBranchResult(Op& branch, absl::Span<Value* const> yields) {
  Type type = yields[0]->type;
  for (size_t i = 0; i < yields.size(); ++i) {
    branch.regions[i]->results.push_back(yields[i]);
    if (type.SameKind(yields[i]->type)) type = Join(type, yields[i]->type);
  }
  return Define(program_->AddResult(branch), type);
}

Values Builder::If(Value* predicate, Writer if_true, Writer if_false) {
  Op& branch = *Branch(OpKind::kIf, predicate, 2);
  Builder first = In(*branch.regions[0]), second = In(*branch.regions[1]);
  const Values taken = if_true(first), other = if_false(second);
  for (size_t i = 0; i < taken.size(); ++i) AddBranchResult(branch, {taken[i], other[i]});
  return branch.results;
}

Op* Builder::Loop() {
  Op* op = Append(OpKind::kWhile);
  program_->AddRegion(*op);
  program_->AddRegion(*op);
  return op;
}

Builder::Carried Builder::AddCarried(Op& loop, Value* initial, const Type& type) {
  const Carried carried = {Define(program_->AddArgument(Condition(loop)), type),
                           Define(program_->AddArgument(Body(loop)), type), Define(program_->AddResult(loop), type),
                           loop.operands.size()};
  loop.operands.push_back(initial);
  Body(loop).results.push_back(carried.in_body);
  return carried;
}

Values Builder::While(const Values& state, absl::Span<const Type> types,
                      absl::FunctionRef<Value*(Builder&, const Values&)> more,
                      absl::FunctionRef<Values(Builder&, const Values&)> step) {
  Op& loop = *Loop();
  for (size_t i = 0; i < state.size(); ++i) AddCarried(loop, state[i], types[i]);
  Builder condition = In(Condition(loop)), body = In(Body(loop));
  Condition(loop).results = {more(condition, Condition(loop).arguments)};
  Body(loop).results = step(body, Body(loop).arguments);
  return loop.results;
}

Values Builder::CountedLoop(Value* count, bool reverse, const Values& state,
                            absl::FunctionRef<Values(Builder&, Value*, const Values&)> step) {
  Value* zero = Int(0);
  Op& loop = *Loop();
  const Carried counter = AddCarried(loop, reverse ? count : zero, zero->type);
  for (Value* initial : state) AddCarried(loop, initial, initial->type);
  const Values ordered = reverse ? Values{zero, counter.in_condition} : Values{counter.in_condition, count};
  Condition(loop).results = {In(Condition(loop)).Apply(OpKind::kLess, ordered)};

  Builder body = In(Body(loop));
  Value* next = body.Add(counter.in_body, body.Int(reverse ? -1 : 1));
  const Values& arguments = Body(loop).arguments;
  Values results = step(body, reverse ? next : counter.in_body, Values(arguments.begin() + 1, arguments.end()));
  results.insert(results.begin(), next);
  Body(loop).results = std::move(results);
  return Values(loop.results.begin() + 1, loop.results.end());
}

}  // namespace eddy::ir
