#include "core/ir/literal.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/ir/error.h"
#include "core/ir/paced_containers.h"

namespace eddy::ir {
namespace {

template <typename Number>
std::string Encode(DType dtype, absl::Span<const Number> elements) {
  Pace(std::ssize(elements) * ByteWidth(dtype));
  std::string bytes;
  bytes.reserve(elements.size() * ByteWidth(dtype));
  VisitDType(dtype, [&]<typename T>() {
    for (size_t i = 0; i < elements.size(); ++i) {
      if (i * sizeof(T) == bytes.size()) {
        Pace();
        bytes.resize(std::min(elements.size() * sizeof(T), bytes.size() + kBytesPerStep));
      }
      const T element = static_cast<T>(elements[i]);
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
  });
  return bytes;
}

template <typename Number>
Number Decode(DType dtype, std::string_view bytes, int64_t index) {
  return VisitDType(dtype, [&]<typename T>() {
    T element;
    std::memcpy(&element, &bytes[index * sizeof(T)], sizeof(T));
    return static_cast<Number>(element);
  });
}

absl::Status CheckCount(const Shape& shape, int64_t count) {
  EDDY_RETURN_IF_ERROR(CheckTensorShape(shape));
  if (count == ElementCount(shape)) return absl::OkStatus();
  return Error(Reason::kInvalidInput, "a tensor of shape ", ShapeToString(shape), " needs ", ElementCount(shape),
               " elements, but has ", count);
}

}  // namespace

absl::Status CheckTensorShape(absl::Span<const Dim> shape) {
  for (Dim dim : shape) {
    if (dim < 0) return Error(Reason::kInvalidInput, "a tensor has the negative size ", dim);
  }
  return CheckShapeFits(shape);
}

void NormalizeBools(std::string& bytes) {
  for (size_t start = 0; start < bytes.size(); start += kBytesPerStep, Pace()) {
    for (char& byte : absl::MakeSpan(bytes).subspan(start, kBytesPerStep)) byte = static_cast<char>(byte != 0);
  }
}

Literal::Literal(DType dtype, Shape shape, std::string bytes)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(std::make_shared<const std::string>(std::move(bytes))) {}

absl::StatusOr<Literal> Literal::FromBytes(DType dtype, const Shape& shape, std::string bytes) {
  EDDY_RETURN_IF_ERROR(CheckTensorShape(shape));
  const int64_t needed = ElementCount(shape) * ByteWidth(dtype);
  if (std::ssize(bytes) != needed) {
    return Error(Reason::kInvalidInput, "a tensor of type ", ToString({dtype, shape}), " needs ", needed,
                 " bytes, but has ", bytes.size());
  }
  if (dtype == DType::kBool) NormalizeBools(bytes);
  return Literal(dtype, shape, std::move(bytes));
}

absl::StatusOr<Literal> Literal::FromFloats(DType dtype, const Shape& shape, absl::Span<const double> elements) {
  if (!IsFloat(dtype)) return Error(Reason::kInvalidInput, "a tensor of ", Name(dtype), " cannot hold floats");
  EDDY_RETURN_IF_ERROR(CheckCount(shape, std::ssize(elements)));
  return Literal(dtype, shape, Encode(dtype, elements));
}

absl::StatusOr<Literal> Literal::FromInts(DType dtype, const Shape& shape, absl::Span<const int64_t> elements) {
  EDDY_RETURN_IF_ERROR(CheckCount(shape, std::ssize(elements)));
  Literal literal(dtype, shape, Encode(dtype, elements));
  for (int64_t i = 0; i < std::ssize(elements) && !IsFloat(dtype); ++i) {
    if (i % kBytesPerStep == 0) Pace();
    if (literal.IntAt(i) != elements[i]) return Error(Reason::kInvalidInput, elements[i], " is not a ", Name(dtype));
  }
  return literal;
}

Literal Literal::Float(DType dtype, double value) { return {dtype, {}, Encode<double>(dtype, {value})}; }
Literal Literal::Int(DType dtype, int64_t value) { return {dtype, {}, Encode<int64_t>(dtype, {value})}; }

double Literal::FloatAt(int64_t index) const { return Decode<double>(dtype_, *bytes_, index); }
int64_t Literal::IntAt(int64_t index) const { return Decode<int64_t>(dtype_, *bytes_, index); }

}  // namespace eddy::ir
