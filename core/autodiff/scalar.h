// Arithmetic on the scalars of a program that is being written, in the notation of C++.
#ifndef EDDY_CORE_AUTODIFF_SCALAR_H_
#define EDDY_CORE_AUTODIFF_SCALAR_H_

#include <cstdint>

#include "core/ir/builder.h"

namespace eddy::autodiff {

// Each operator writes an op with the builder of its left operand. A number takes the dtype of the scalar beside it.
class Scalar {
 public:
  Scalar(const ir::Builder& b, ir::Value* value) : b_(b), value_(value) {}

  operator ir::Value*() const { return value_; }  // NOLINT(google-explicit-constructor)

  template <typename Other>
  Scalar operator+(Other other) const {
    return With(ir::OpKind::kAdd, other);
  }
  template <typename Other>
  Scalar operator-(Other other) const {
    return With(ir::OpKind::kSubtract, other);
  }
  template <typename Other>
  Scalar operator*(Other other) const {
    return With(ir::OpKind::kMultiply, other);
  }
  // Integers round down.
  template <typename Other>
  Scalar operator/(Other other) const {
    return With(ir::IsFloat(value_->type.dtype) ? ir::OpKind::kDivide : ir::OpKind::kFloorDivide, other);
  }
  template <typename Other>
  Scalar operator<(Other other) const {
    return With(ir::OpKind::kLess, other);
  }
  template <typename Other>
  Scalar operator<=(Other other) const {
    return With(ir::OpKind::kLessEqual, other);
  }
  template <typename Other>
  Scalar operator>(Other other) const {
    return With(ir::OpKind::kGreater, other);
  }
  template <typename Other>
  Scalar operator>=(Other other) const {
    return With(ir::OpKind::kGreaterEqual, other);
  }
  template <typename Other>
  Scalar operator&(Other other) const {
    return With(ir::OpKind::kBitwiseAnd, other);
  }
  template <typename Other>
  Scalar operator|(Other other) const {
    return With(ir::OpKind::kBitwiseOr, other);
  }
  template <typename Other>
  Scalar AtLeast(Other other) const {
    return With(ir::OpKind::kMaximum, other);
  }
  template <typename Other>
  Scalar AtMost(Other other) const {
    return With(ir::OpKind::kMinimum, other);
  }
  Scalar operator!() const { return {b_, b_.Apply(ir::OpKind::kBitwiseInvert, {value_})}; }

  Scalar As(ir::DType dtype) const { return {b_, b_.Cast(value_, dtype)}; }
  // Of a bool.
  Scalar Choose(ir::Value* if_true, ir::Value* if_false) const { return {b_, b_.Select(value_, if_true, if_false)}; }

 private:
  Scalar With(ir::OpKind kind, ir::Value* other) const { return {b_, b_.Apply(kind, {value_, other})}; }
  Scalar With(ir::OpKind kind, int64_t number) const {
    return With(kind, b_.Constant(ir::Literal::Int(value_->type.dtype, number)));
  }

  mutable ir::Builder b_;
  ir::Value* value_;
};

}  // namespace eddy::autodiff

#endif  // EDDY_CORE_AUTODIFF_SCALAR_H_
