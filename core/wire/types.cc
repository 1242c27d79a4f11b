#include "core/wire/types.h"

#include "core/ir/error.h"
#include "core/ir/paced_containers.h"
#include "core/ir/reader.h"

namespace eddy::wire {
namespace {

// Before the sizes are copied, since a message may have millions.
absl::Status CheckRank(int rank) {
  if (rank <= ir::kMaxRank) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "rank ", rank, " is above the limit of ", ir::kMaxRank);
}

}  // namespace

static_assert(v1::DTYPE_BOOL == static_cast<int>(ir::DType::kBool) + 1 &&
              v1::DTYPE_F64 == static_cast<int>(ir::DType::kF64) + 1);

absl::StatusOr<ir::DType> DecodeDType(int dtype) {
  if (dtype >= v1::DTYPE_BOOL && dtype <= v1::DTYPE_F64) return ir::kAllDTypes[dtype - v1::DTYPE_BOOL];
  return dtype == 0 ? Error(Reason::kInvalidInput, "the dtype is not set")
                    : Error(Reason::kInvalidInput, "there is no dtype ", dtype);
}

v1::Dtype EncodeDType(ir::DType dtype) { return static_cast<v1::Dtype>(static_cast<int>(dtype) + v1::DTYPE_BOOL); }

absl::StatusOr<ir::Type> DecodeType(const v1::Type& type, ir::Program* program) {
  EDDY_RETURN_IF_ERROR(RequireKnownFields(type));
  ir::Type decoded{.depth = type.array_depth()};
  EDDY_ASSIGN_OR_RETURN(decoded.dtype, DecodeDType(type.dtype()));
  if (decoded.depth < 0 || decoded.depth > ir::kMaxArrayDepth) {
    return Error(Reason::kLimitExceeded, "an array's depth must be from 0 to ", ir::kMaxArrayDepth, ", but is ",
                 decoded.depth);
  }
  EDDY_RETURN_IF_ERROR(CheckRank(type.sizes_size()));
  for (const v1::Size& size : type.sizes()) {
    EDDY_RETURN_IF_ERROR(RequireKnownFields(size));
    if (size.fixed() < 0) return Error(Reason::kInvalidInput, "a type has the negative size ", size.fixed());
    EDDY_RETURN_IF_ERROR(ir::CheckName(size.name()));
    ir::Dim& dim = decoded.shape.emplace_back(size.has_fixed() ? size.fixed() : ir::kUnknown);
    if (!size.has_fixed() && !size.name().empty() && program != nullptr) {
      EDDY_ASSIGN_OR_RETURN(dim, ir::NamedSize(*program, size.name()));
    }
  }
  EDDY_RETURN_IF_ERROR(ir::CheckShapeFits(decoded.shape));
  return decoded;
}

void EncodeType(const ir::Type& type, const ir::Program* program, v1::Type& out) {
  out.set_dtype(EncodeDType(type.dtype));
  out.set_array_depth(type.depth);
  for (ir::Dim dim : type.shape) {
    v1::Size& size = *out.add_sizes();
    if (ir::IsStatic(dim)) size.set_fixed(dim);
    if (program != nullptr && !program->SymbolName(dim).empty()) size.set_name(program->SymbolName(dim));
  }
}

absl::StatusOr<ir::Type> DecodeTensorType(const v1::Tensor& tensor) {
  EDDY_RETURN_IF_ERROR(RequireKnownFields(tensor));
  EDDY_RETURN_IF_ERROR(CheckRank(tensor.shape_size()));
  ir::Type type{.shape = ir::Shape(tensor.shape().begin(), tensor.shape().end())};
  EDDY_ASSIGN_OR_RETURN(type.dtype, DecodeDType(tensor.dtype()));
  EDDY_RETURN_IF_ERROR(ir::CheckTensorShape(type.shape));
  if (!tensor.data().empty() + !tensor.floats().empty() + !tensor.ints().empty() > 1) {
    return Error(Reason::kInvalidInput, "a tensor may have only one of data, floats and ints");
  }
  return type;
}

absl::StatusOr<ir::Literal> DecodeLiteral(const v1::Tensor& tensor) {
  EDDY_ASSIGN_OR_RETURN(const ir::Type type, DecodeTensorType(tensor));
  if (!tensor.floats().empty()) return ir::Literal::FromFloats(type.dtype, type.shape, tensor.floats());
  if (!tensor.ints().empty()) return ir::Literal::FromInts(type.dtype, type.shape, tensor.ints());
  return ir::Literal::FromBytes(type.dtype, type.shape, ir::PacedString(ir::Borrowed(tensor.data())));
}

void EncodeLiteral(const ir::Literal& literal, bool numbers, v1::Tensor& out) {
  out.set_dtype(EncodeDType(literal.dtype()));
  out.mutable_shape()->Assign(literal.shape().begin(), literal.shape().end());
  if (!numbers) return out.set_data(literal.bytes());
  const int64_t count = ir::ElementCount(literal.shape());
  for (int64_t i = 0; i < count; ++i) {
    ir::IsFloat(literal.dtype()) ? out.add_floats(literal.FloatAt(i)) : out.add_ints(literal.IntAt(i));
  }
}

}  // namespace eddy::wire
