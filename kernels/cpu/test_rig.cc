#include "kernels/cpu/test_rig.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/ir/builder.h"
#include "core/ir/error.h"
#include "core/ir/shape_rules.h"
#include "kernels/cpu/vector_targets.h"
#include "kernels/element_functions.h"

// The choice of targets comes first.
#include "hwy/targets.h"

namespace eddy::kernels::cpu {
namespace {

Scalar ToScalar(ir::DType dtype, double number) {
  return ir::VisitDType(dtype, [&]<typename T>() {
    return Scalar::Of(Whole<T> ? Convert<T>(Convert<int64_t>(number)) : Convert<T>(number));
  });
}

double ToNumber(ir::DType dtype, const void* element) {
  return ir::VisitDType(dtype, [&]<typename T>() {
    T value;
    std::memcpy(&value, element, sizeof(T));
    return Convert<double>(value);
  });
}

void Store(const Tensor& tensor, int64_t position, double number) {
  const int64_t width = ir::ByteWidth(tensor.dtype);
  const Scalar scalar = ToScalar(tensor.dtype, number);
  std::memcpy(static_cast<char*>(tensor.buffer.address()) + position * width, &scalar, width);
}

}  // namespace

void ForEachIndex(const ir::Shape& shape, absl::FunctionRef<void(const ir::Ints&)> visit) {
  ir::Ints index(shape.size(), 0);
  for (int64_t left = ir::ElementCount(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
}

int64_t FlatIndex(const ir::Shape& shape, const ir::Ints& index) {
  int64_t flat = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + index[axis];
  return flat;
}

double At(const Tensor& tensor, const ir::Ints& index) {
  if (tensor.is_immediate()) return ToNumber(tensor.dtype, &tensor.immediate);
  const int64_t position =
      std::inner_product(tensor.strides.begin(), tensor.strides.end(), index.begin(), tensor.offset);
  return ToNumber(tensor.dtype, static_cast<char*>(tensor.buffer.address()) + position * ir::ByteWidth(tensor.dtype));
}

Numbers ToNumbers(const Tensor& tensor) {
  Numbers numbers;
  ForEachIndex(tensor.shape, [&](const ir::Ints& index) { numbers.push_back(At(tensor, index)); });
  return numbers;
}

double Stored(ir::DType dtype, double number) {
  const Scalar scalar = ToScalar(dtype, number);
  return ToNumber(dtype, &scalar);
}

testing::AssertionResult Holds(const absl::StatusOr<Tensor>& tensor, const Numbers& expected) {
  if (!tensor.ok()) return testing::AssertionFailure() << tensor.status();
  const auto failure = [&] {
    return testing::AssertionFailure() << ir::Name(tensor->dtype) << ir::ShapeToString(tensor->shape) << " ";
  };
  if (tensor->size() != std::ssize(expected)) return failure() << "should have " << expected.size() << " elements";
  if (!expected.empty() && tensor->rank() > 0 && !tensor->IsDense()) return failure() << "is not dense";
  const Numbers numbers = ToNumbers(*tensor);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double wanted = Stored(tensor->dtype, expected[i]);
    if (numbers[i] != wanted && !(std::isnan(numbers[i]) && std::isnan(wanted))) {
      return failure() << "has " << numbers[i] << " for " << wanted << " at " << i;
    }
  }
  return testing::AssertionSuccess();
}

ir::Shape Rig::PickShape(int rank, int64_t limit) {
  ir::Shape shape(rank);
  for (int64_t& size : shape) {
    size = std::min(limit, PickOf({1, 2, 3, 5, 8, 17, 64, 131, 700, 5000}));
    limit /= size;
  }
  std::ranges::shuffle(shape, random_);
  return shape;
}

Tensor Rig::RowMajor(ir::DType dtype, const ir::Shape& shape, const Numbers& numbers) {
  Tensor tensor = {.dtype = dtype, .shape = shape};
  EXPECT_TRUE(stream_->Allocate(tensor).ok());
  for (int64_t i = 0; i < tensor.size(); ++i) Store(tensor, i, numbers[i]);
  return tensor;
}

Tensor Rig::Noise(const ir::Shape& shape) {
  Numbers numbers(ir::ElementCount(shape));
  for (double& number : numbers) number = std::uniform_real_distribution<double>(-1, 1)(random_);
  return RowMajor(ir::DType::kF32, shape, numbers);
}

Tensor Rig::AnyView(ir::DType dtype, const ir::Shape& shape, int low, int high, bool may_repeat) {
  const auto number = [&] { return static_cast<double>(Pick(low, high)); };
  if (may_repeat && Pick(0, 11) == 0) return Tensor::Repeat(dtype, ToScalar(dtype, number()), shape);
  ir::Ints axes(shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (Pick(0, 1) == 0) std::ranges::shuffle(axes, random_);
  const bool dense = Pick(0, 2) == 0;
  Tensor view = {.dtype = dtype, .offset = Pick(0, 3), .shape = shape, .strides = ir::Ints(shape.size(), 0)};
  int64_t extent = 1;
  for (int64_t axis : axes) {
    const int64_t size = std::max<int64_t>(shape[axis], 1);
    const int64_t step = dense ? 1 : PickOf({1, 1, 1, -1, 2, may_repeat ? 0 : 1});
    view.strides[axis] = size == 1 ? Pick(-99, 99) : step * extent;
    if (step < 0) view.offset += (size - 1) * extent;
    if (step != 0) extent *= size * std::abs(step) + (dense ? 0 : Pick(0, 3) / 3);
  }
  view.buffer = *stream_->AllocateBytes((extent + 3) * ir::ByteWidth(dtype));
  for (int64_t i = 0; i < extent + 3; ++i) Store(view, i, number());
  return view;
}

absl::StatusOr<Tensor> Rig::Run(const Call& call) {
  ir::Program program;
  absl::Status status;
  ir::Builder builder(program, program.body(), program.body().ops, {}, status);
  ir::Values values;
  std::vector<const Tensor*> operands;
  std::vector<const ir::Shape*> shapes;
  for (const Tensor& operand : call.operands) {
    values.push_back(program.AddArgument(program.body(), ir::Type{operand.dtype, operand.shape}));
    operands.push_back(&operand);
  }
  for (int64_t size : call.sizes) values.push_back(builder.Int(size));
  for (const ir::Value* value : values) shapes.push_back(&value->type.shape);
  const ir::Op& op = *builder.Create(call.kind, values, call.attributes);
  EDDY_RETURN_IF_ERROR(status);
  Tensor result = {.dtype = op.result()->type.dtype};
  EDDY_RETURN_IF_ERROR(ir::InferShape(op, shapes, call.sizes, result.shape));
  if (result.size() == 0) return Tensor::Repeat(result.dtype, {}, result.shape);
  // The result is likely to get this block, and then an element that is never written shows.
  if (const absl::StatusOr<Buffer> block = stream_->AllocateBytes(result.bytes()); block.ok()) {
    std::memset(block->address(), 0x7b, result.bytes());
  }
  EDDY_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, device_.Resolve(op));
  EDDY_RETURN_IF_ERROR(kernel->Run(*stream_, {.operands = operands, .donated = call.donated, .results = {&result, 1}}));
  return result;
}

std::vector<int64_t> KernelTest::Targets() { return hwy::SupportedAndGeneratedTargets(); }

std::string KernelTest::TargetName(const testing::TestParamInfo<int64_t>& info) { return hwy::TargetName(info.param); }

KernelTest::KernelTest() { hwy::SetSupportedTargetsForTest(GetParam()); }

KernelTest::~KernelTest() {
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(rig_.account().used(), 0);
}

}  // namespace eddy::kernels::cpu
