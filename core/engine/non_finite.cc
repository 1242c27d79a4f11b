#include "core/engine/non_finite.h"

#include <algorithm>
#include <limits>

#include "absl/base/attributes.h"
#include "core/ir/error.h"
#include "core/runtime/views.h"

namespace eddy::engine {
namespace {

using runtime::Tensor;

// The tensor is row-major, or an immediate of one element. `infinity` has the bits of its dtype's.
template <typename Bits>
absl::StatusOr<NonFinite> Scan(const Tensor& x, Bits infinity, runtime::Context& context, NonFinite enough) {
  constexpr int64_t kWidth = sizeof(Bits), kPiece = (32 << 10) / kWidth;
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() >> 1;
  Bits piece[kPiece];
  NonFinite worst = NonFinite::kNothing;
  for (int64_t start = 0; start < x.size() && worst < enough; start += kPiece) {
    EDDY_RETURN_IF_ERROR(context.Poll());
    const absl::Span<Bits> elements(piece, std::min(kPiece, x.size() - start));
    const absl::Span<char> bytes(reinterpret_cast<char*>(piece), elements.size() * kWidth);
    EDDY_RETURN_IF_ERROR(runtime::ReadBytes(x, start * kWidth, bytes, context.stream()));
    Bits greatest = 0;
    for (const Bits bits : elements) greatest = std::max<Bits>(greatest, bits & kMagnitude);
    if (greatest > infinity) return NonFinite::kNaN;
    if (greatest == infinity)
      worst = std::max(worst,
                       std::ranges::count(elements, infinity) > 0 ? NonFinite::kInfinity : NonFinite::kMinusInfinity);
  }
  return worst;
}

// Inlined, its buffer would be on the stack once for each level of an array.
ABSL_ATTRIBUTE_NOINLINE absl::StatusOr<NonFinite> FindInTensor(Tensor x, runtime::Context& context, NonFinite enough) {
  if (!ir::IsFloat(x.dtype) || x.size() == 0) return NonFinite::kNothing;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.is_immediate() || x.strides[axis] == 0) x.shape[axis] = 1;
  }
  if (!x.is_immediate()) EDDY_RETURN_IF_ERROR(runtime::MakeRowMajor(x, context.stream()));
  if (ir::IsHalf(x.dtype)) return Scan<uint16_t>(x, x.dtype == ir::DType::kF16 ? 0x7C00 : 0x7F80, context, enough);
  if (x.dtype == ir::DType::kF32) return Scan<uint32_t>(x, 0x7F80'0000, context, enough);
  return Scan<uint64_t>(x, 0x7FF0'0000'0000'0000, context, enough);
}

}  // namespace

std::string_view Name(NonFinite found) { return found == NonFinite::kNaN ? "a NaN" : "an infinity"; }

absl::StatusOr<NonFinite> FindNonFinite(const runtime::Value& value, runtime::Context& context, NonFinite enough) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return FindInTensor(*tensor, context, enough);
  NonFinite worst = NonFinite::kNothing;
  const auto* array = std::get_if<runtime::Array>(&value);
  if (array == nullptr || !ir::IsFloat(array->type().dtype)) return worst;
  EDDY_RETURN_IF_ERROR(array->ForEach([&](int64_t, const runtime::Value& element) -> absl::Status {
    if (worst < enough) {
      EDDY_ASSIGN_OR_RETURN(const NonFinite found, FindNonFinite(element, context, enough));
      worst = std::max(worst, found);
    }
    return context.Poll();
  }));
  return worst;
}

}  // namespace eddy::engine
