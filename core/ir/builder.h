// Writes ops, for passes and tests.
#ifndef EDDY_CORE_IR_BUILDER_H_
#define EDDY_CORE_IR_BUILDER_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/ir/program.h"

namespace eddy::ir {

// A cursor that appends to a list of ops. It is cheap to copy, and owns nothing.
//
// Each op gets its types as it is written. The first op that is ill-formed sets `status`, which the caller checks when
// it is done; until then such an op stands in for itself with its first operand's type.
class Builder {
 public:
  // `ops` need not be `region.ops`: a pass may collect ops on the side and splice them in later.
  Builder(Program& program, Region& region, std::vector<Op*>& ops, const Location& location, absl::Status& status)
      : program_(&program), region_(&region), ops_(&ops), location_(location), status_(&status) {}

  Program& program() const { return *program_; }
  Region& region() const { return *region_; }
  std::vector<Op*>& ops() const { return *ops_; }
  const Location& location() const { return location_; }

  // A builder for the end of another region.
  Builder In(Region& region) const { return {*program_, region, region.ops, location_, *status_}; }
  // A builder whose ops count as derived from `op`.
  Builder For(const Op& op) const;
  // The same, as part of its gradient.
  Builder ForGradientOf(const Op& op) const;

  // Any op without regions.
  Op* Create(OpKind kind, Values operands, Attributes attributes = {});
  Value* Apply(OpKind kind, Values operands, Attributes attributes = {}) {
    return Create(kind, std::move(operands), std::move(attributes))->result();
  }
  // The same with `sizes` after the operands.
  Value* Sized(OpKind kind, Values operands, const Values& sizes, Attributes attributes = {});

  Value* Constant(Literal literal);
  Value* Int(int64_t value) { return Constant(Literal::Int(DType::kI64, value)); }
  Value* Bool(bool value) { return Constant(Literal::Int(DType::kBool, value)); }
  // A scalar with the dtype of `like`.
  Value* Scalar(const Value* like, double value) { return Constant(Literal::Float(like->type.dtype, value)); }

  Value* Add(Value* a, Value* b) { return Apply(OpKind::kAdd, {a, b}); }
  Value* Subtract(Value* a, Value* b) { return Apply(OpKind::kSubtract, {a, b}); }
  Value* Multiply(Value* a, Value* b) { return Apply(OpKind::kMultiply, {a, b}); }
  Value* Divide(Value* a, Value* b) { return Apply(OpKind::kDivide, {a, b}); }
  Value* Negative(Value* x) { return Apply(OpKind::kNegative, {x}); }
  Value* Select(Value* condition, Value* a, Value* b) { return Apply(OpKind::kSelect, {condition, a, b}); }
  // Writes nothing if `x` has that dtype.
  Value* Cast(Value* x, DType dtype);
  Value* Reduce(OpKind kind, Value* x, Ints axes, bool keepdims);
  // Swaps the last two axes.
  Value* MatrixTranspose(Value* x);

  // Fails the run unless the scalar `condition` holds.
  void Check(Value* condition, std::string message) {
    Create(OpKind::kCheck, {condition}, {{Attr::kMessage, std::move(message)}});
  }

  // A constant where the size is static.
  Value* Size(Value* x, int axis);
  Values Sizes(Value* x);
  // Of sizes; a constant where they all are.
  Value* Product(const Values& sizes);
  Value* Iota(Value* size) { return Apply(OpKind::kIota, {size}, {{Attr::kDType, DType::kI64}}); }
  Value* Broadcast(Value* x, const Values& sizes) { return Sized(OpKind::kBroadcast, {x}, sizes); }
  Value* Reshape(Value* x, const Values& sizes) { return Sized(OpKind::kReshape, {x}, sizes); }
  Value* Zeros(DType dtype, const Values& sizes);
  // An empty array of the given depth. A null size admits any.
  Value* EmptyArray(DType dtype, int depth, Values sizes);

  // An `if` or a `switch` with empty regions. Fill them, then call AddBranchResult for each result.
  Op* Branch(OpKind kind, Value* selector, int regions);
  // `yields` has one value for each region.
  Value* AddBranchResult(Op& branch, absl::Span<Value* const> yields);

  // An `if` whose regions these functions write. They return equally many values.
  using Writer = absl::FunctionRef<Values(Builder&)>;
  Values If(Value* predicate, Writer if_true, Writer if_false);

  // A `while` with empty regions and no state. Fill the regions, and set the condition's result.
  Op* Loop();
  struct Carried {
    Value* in_condition;
    Value* in_body;
    Value* result;
    // Its place in the body's results, where it starts out as passed on unchanged.
    size_t index;
  };
  // Adds to a loop's state. The sizes that are kUnknown in `type` may change from trip to trip.
  Carried AddCarried(Op& loop, Value* initial, const Type& type);

  // A `while` whose regions these functions write, given the state. `types` are as for AddCarried.
  Values While(const Values& state, absl::Span<const Type> types,
               absl::FunctionRef<Value*(Builder&, const Values&)> more,
               absl::FunctionRef<Values(Builder&, const Values&)> step);

  // A loop that calls `step(body, i, state)` for i = 0, 1, ..., count - 1, or with `reverse` from the other end.
  // The step must keep the state's sizes.
  Values CountedLoop(Value* count, bool reverse, const Values& state,
                     absl::FunctionRef<Values(Builder&, Value*, const Values&)> step);

 private:
  Op* Append(OpKind kind);
  Value* Define(Value* value, const Type& type);

  Program* program_;
  Region* region_;
  std::vector<Op*>* ops_;
  Location location_;
  absl::Status* status_;
};

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_BUILDER_H_
