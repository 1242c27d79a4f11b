// Writes the text of an LLVM function.
#ifndef EDDY_KERNELS_CPU_JIT_EMITTER_H_
#define EDDY_KERNELS_CPU_JIT_EMITTER_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "core/ir/program.h"

namespace eddy::kernels::cpu {

// A value, or a vector of them. A bool is an i1, and a half type is only passed on, as its bits.
struct Operand {
  std::string name;
  ir::DType dtype;
  int lanes = 1;
};

// As "float" or "<8 x float>"; in memory a bool is an i8.
std::string TypeName(ir::DType dtype, int lanes, bool in_memory = false);
// The type, and then the name.
std::string Typed(const Operand& operand);

// What every function's definition ends with. Vectors are as wide as they are written.
inline constexpr std::string_view kFunctionAttributes =
    R"( nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512")";

inline constexpr std::string_view kLikely = R"(!{!"branch_weights", i32 1000, i32 1})";

class Emitter {
 public:
  const std::string& text() const { return text_; }

  template <typename... Parts>
  void Line(const Parts&... parts) {
    absl::StrAppend(&text_, parts..., "\n");
  }
  // Returns the name of the instruction's result.
  template <typename... Parts>
  std::string Let(const Parts&... parts) {
    std::string name = absl::StrCat("%v", ++count_);
    Line(name, " = ", parts...);
    return name;
  }
  std::string NewLabel() { return absl::StrCat("b", ++count_); }

  // Goes on if the condition holds, as it mostly does. The module must define !0 as kLikely.
  void Require(const Operand& condition, std::string_view otherwise);

  // A pointer this many bytes on; `bytes` is a number or the name of an i64.
  template <typename Bytes>
  std::string Offset(std::string_view pointer, const Bytes& bytes) {
    return Let("getelementptr i8, ptr ", pointer, ", i64 ", bytes);
  }
  // With a mask, the other lanes are zeros, and their memory is not touched.
  Operand Load(std::string_view pointer, ir::DType dtype, int lanes = 1, const Operand* mask = nullptr);
  void Store(const Operand& value, std::string_view pointer, const Operand* mask = nullptr);
  // Between a value and the bits of a Scalar.
  std::string ToBits(const Operand& value);
  Operand FromBits(std::string_view bits, ir::DType dtype);

  Operand Splat(const Operand& value, int lanes);
  // The lanes of `x` at these positions; and `x` with those lanes replaced by the lanes of `part`.
  Operand Pick(const Operand& x, absl::Span<const int64_t> positions);
  Operand Replace(const Operand& x, absl::Span<const int64_t> positions, const Operand& part);
  // a * b + c, for floats rounded once if `fused`.
  Operand MultiplyAdd(const Operand& a, const Operand& b, const Operand& c, bool fused);
  // For an op that IsInlined. An integer division must not be by 0.
  Operand Apply(const ir::Op& op, absl::Span<const Operand> operands);
  Operand Add(const Operand& a, const Operand& b) { return Arithmetic(a, "fadd", "add", b); }
  Operand Compare(const Operand& a, std::string_view test, const Operand& b);
  Operand Select(const Operand& condition, const Operand& a, const Operand& b);

 private:
  Operand Arithmetic(const Operand& a, std::string_view for_floats, std::string_view for_integers, const Operand& b);
  Operand Shuffle(const Operand& a, std::string_view b, absl::Span<const int64_t> positions);
  Operand Intrinsic(std::string_view name, const Operand& x);
  Operand Cast(const Operand& x, ir::DType to);
  Operand Sign(const Operand& x);
  Operand Shift(bool left, const Operand& x, const Operand& count);
  Operand Divide(bool remainder, const Operand& a, const Operand& b);

  std::string text_;
  int count_ = 0;
};

// A small whole number of the operand's type.
Operand Number(const Operand& like, int number);

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_JIT_EMITTER_H_
