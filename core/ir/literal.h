// Constant tensors within a program.
#ifndef EDDY_CORE_IR_LITERAL_H_
#define EDDY_CORE_IR_LITERAL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/ir/type.h"

namespace eddy::ir {

// Immutable; copies share their bytes.
class Literal {
 public:
  // Each of these checks the shape, and that the elements fill it. `bytes` are row-major.
  static absl::StatusOr<Literal> FromBytes(DType dtype, const Shape& shape, std::string bytes);
  static absl::StatusOr<Literal> FromFloats(DType dtype, const Shape& shape, absl::Span<const double> elements);
  static absl::StatusOr<Literal> FromInts(DType dtype, const Shape& shape, absl::Span<const int64_t> elements);

  // Rank 0. The value must be in the dtype's range.
  static Literal Float(DType dtype, double value);
  static Literal Int(DType dtype, int64_t value);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::string_view bytes() const { return *bytes_; }

  double FloatAt(int64_t index) const;
  // For integer and bool literals.
  int64_t IntAt(int64_t index) const;

  // Bit for bit.
  friend bool operator==(const Literal& a, const Literal& b) {
    return a.dtype_ == b.dtype_ && a.shape_ == b.shape_ && a.bytes() == b.bytes();
  }

 private:
  Literal(DType dtype, Shape shape, std::string bytes);

  DType dtype_;
  Shape shape_;
  std::shared_ptr<const std::string> bytes_;
};

// Fails unless a tensor can have this shape: no size is negative, and it fits.
absl::Status CheckTensorShape(absl::Span<const Dim> shape);

// Turns every byte other than 0 into 1.
void NormalizeBools(std::string& bytes);

}  // namespace eddy::ir

#endif  // EDDY_CORE_IR_LITERAL_H_
