#include "kernels/cuda/matmul.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "core/ir/error.h"
#include "kernels/cuda/cublas.h"
#include "kernels/cuda/layout.h"

namespace eddy::kernels::cuda {
namespace {

// Any other product is over in a launch's time, or has matrices that would not fill the library's tiles. In a graph
// its operands may move at no cost.
bool IsLarge(const Tensor& a, const Tensor& b) {
  const double each = static_cast<double>(a.shape[1] * a.shape[2]) * b.shape[2];
  return a.shape[2] > 1024 || each > 1 << 16 || (each >= 1 << 12 && each * a.shape[0] > 1 << 22);
}

// As [batch, rows, columns]. If it has to be copied, a transposed matrix stays one.
absl::StatusOr<Tensor> AsMatrices(CudaStream& stream, const Tensor& x) {
  const int row = x.rank() - 2, column = row + 1;
  if (x.strides[row] != 1 || JointStride(x, 0, row).has_value()) return Regrouped(stream, x, {row, column});
  EDDY_ASSIGN_OR_RETURN(Tensor turned, Regrouped(stream, WithAxesSwapped(x, row, column), {row, column}));
  return WithAxesSwapped(std::move(turned), 1, 2);
}

// As many of the matrices as one call may take.
Tensor BatchFrom(Tensor x, int64_t first) {
  x.offset += first * x.strides[0];
  x.shape[0] = std::min(x.shape[0] - first, kMostAlongGridAxis);
  return x;
}

class MatMul {
 public:
  MatMul(const ir::Op& op, Modules& modules)
      : module_(modules.Find({"product", absl::Substitute("Product<$0>", Name(op.result()->type.dtype))})) {
    modules.Request(*module_, Passing::kByValue);
  }

  absl::Status Run(CudaStream& stream, const Launch& launch) const {
    EDDY_ASSIGN_OR_RETURN(const Tensor a, AsMatrices(stream, *launch.operands[0]));
    EDDY_ASSIGN_OR_RETURN(const Tensor b, AsMatrices(stream, *launch.operands[1]));
    Tensor& result = launch.results[0];
    const Tensor* addend = launch.operands.size() > 2 ? launch.operands[2] : nullptr;
    if (addend != nullptr && addend->is_immediate() && addend->immediate.bits == 0) addend = nullptr;
    if (!IsLarge(a, b) || !ir::IsFloat(result.dtype)) {
      if (addend == nullptr || !Reuse(launch, 2, result)) EDDY_RETURN_IF_ERROR(stream.Allocate(result));
      return MultiplyPlainly(stream, a, b, addend, result);
    }
    const bool adds = addend != nullptr;
    EDDY_RETURN_IF_ERROR(adds ? StartFrom(stream, launch, 2, result) : stream.Allocate(result));
    EDDY_ASSIGN_OR_RETURN(const Tensor c, AsMatrices(stream, result));
    for (int64_t first = 0; first < c.shape[0]; first += kMostAlongGridAxis) {
      if (first > 0) EDDY_RETURN_IF_ERROR(stream.control().Poll());
      const Tensor x = BatchFrom(a, first), y = BatchFrom(b, first), z = BatchFrom(c, first);
      EDDY_ASSIGN_OR_RETURN(const bool is_done, MultiplyWithCublas(stream, x, y, z, adds));
      if (!is_done) EDDY_RETURN_IF_ERROR(MultiplyPlainly(stream, x, y, adds ? &z : nullptr, z));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status MultiplyPlainly(CudaStream& stream, const Tensor& a, const Tensor& b, const Tensor* addend,
                               const Tensor& result) const {
    constexpr int64_t kFewestSharedTerms = 32;
    const code::ProductArguments arguments = {
        .a = ViewOf<3>(stream, a),
        .b = ViewOf<3>(stream, b),
        .addend = addend != nullptr ? ViewOf<3>(stream, *addend) : code::View<3>(),
        .result = stream.Address(result),
        .rows = a.shape[1],
        .columns = b.shape[2],
        .terms = a.shape[2],
        .outputs = result.size(),
        .slices = a.shape[2] < kFewestSharedTerms ? 1 : code::kBlock / code::kWarp,
        .adds = addend != nullptr};
    const Cost cost = Cost::OfElements(static_cast<double>(result.size()) * a.shape[2]);
    return stream.Launch(*module_, result.size() * arguments.slices, cost, Arguments(arguments));
  }

  const std::shared_ptr<const Module> module_;
};

}  // namespace

std::unique_ptr<Kernel> NewMatMulKernel(const ir::Op& op, Modules& modules) { return MakeKernel<MatMul>(op, modules); }

}  // namespace eddy::kernels::cuda
