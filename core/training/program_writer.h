// Writes the programs that training is made of.
#ifndef EDDY_CORE_TRAINING_PROGRAM_WRITER_H_
#define EDDY_CORE_TRAINING_PROGRAM_WRITER_H_

#include <memory>
#include <string>

#include "core/engine/function.h"
#include "core/ir/builder.h"

namespace eddy::training {

using Function = std::shared_ptr<const engine::Function>;

class ProgramWriter {
 public:
  ir::Builder& builder() { return builder_; }

  ir::Value* Input(std::string name, ir::Type type);
  ir::Value* ScalarInput(std::string name, ir::DType dtype) { return Input(std::move(name), {dtype}); }
  // Returns its position.
  int Output(ir::Value* value);

  absl::StatusOr<Function> Load(runtime::Context& context) &&;

 private:
  std::unique_ptr<ir::Program> program_ = std::make_unique<ir::Program>();
  absl::Status status_;
  ir::Builder builder_{*program_, program_->body(), program_->body().ops, {}, status_};
};

inline ir::Attributes FirstAxis() { return {{ir::Attr::kAxis, int64_t{0}}}; }

// A floating-point value with arithmetic. The result has the dtype of the left side, unless that is a number.
struct Term {
  Term Apply(ir::OpKind kind) const { return {b, b->Apply(kind, {value})}; }
  Term Apply(ir::OpKind kind, Term other) const { return {b, b->Apply(kind, {value, other.As(dtype()).value})}; }
  Term As(ir::DType dtype) const { return {b, b->Cast(value, dtype)}; }
  Term Like(double number) const { return {b, b->Scalar(value, number)}; }
  ir::DType dtype() const { return value->type.dtype; }

  ir::Builder* b;
  ir::Value* value;
};

#define EDDY_OPERATOR(symbol, kind)                                                    \
  inline Term operator symbol(Term x, Term y) { return x.Apply(ir::OpKind::kind, y); } \
  inline Term operator symbol(Term x, double y) { return x symbol x.Like(y); }         \
  inline Term operator symbol(double x, Term y) { return y.Like(x) symbol y; }
EDDY_OPERATOR(+, kAdd)
EDDY_OPERATOR(-, kSubtract)
EDDY_OPERATOR(*, kMultiply)
EDDY_OPERATOR(/, kDivide)
#undef EDDY_OPERATOR

// The greater of a scalar and the magnitudes in a tensor; NaN if any is.
inline Term Greater(Term greatest, Term x) {
  return greatest.Apply(ir::OpKind::kMaximum, x.Apply(ir::OpKind::kAbs).Apply(ir::OpKind::kMax));
}

inline runtime::Tensor HostScalar(double x) { return runtime::Tensor::Repeat(ir::DType::kF64, runtime::Scalar::Of(x)); }
inline runtime::Tensor HostScalar(int64_t x) {
  return runtime::Tensor::Repeat(ir::DType::kI64, runtime::Scalar::Of(x));
}
// For a scalar on the host.
double NumberOf(const runtime::Value& scalar);

// Runs a program whose emits nobody wants.
absl::StatusOr<engine::Values> RunQuietly(const engine::Function& function, engine::Values inputs,
                                          runtime::Context& context);

}  // namespace eddy::training

#endif  // EDDY_CORE_TRAINING_PROGRAM_WRITER_H_
