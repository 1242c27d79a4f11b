#include "kernels/cpu/matmul.h"

#include <utility>

#include "core/ir/error.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/layout.h"
#include "kernels/cpu/multiply.h"
#include "kernels/small_tensor.h"

namespace eddy::kernels::cpu {
namespace {

// Matrices that meet one b, and continue each other, make one taller matrix.
void StackBatch(Product& product, LoopNest& batch) {
  while (batch.depth() > 0 && batch[0].strides[1] == 0) {
    const PerTensor& strides = batch[0].strides;
    if (product.m == 1) {
      product.a_strides.row = strides[0];
      product.c_row_stride = strides[2];
    } else if (strides[0] != product.m * product.a_strides.row || strides[2] != product.m * product.c_row_stride) {
      return;
    }
    product.m *= batch.Take(0).size;
  }
}

// Vectors run along n, so a single column is better computed as a row.
void TransposeColumn(Product& product) {
  if (product.n != 1 || product.c_row_stride != 1) return;
  std::swap(product.m, product.n);
  std::swap(product.a, product.b);
  const MatrixStrides a = product.a_strides, b = product.b_strides;
  product.a_strides = {b.column, b.row};
  product.b_strides = {a.column, a.row};
}

// Where each tile of the product would pack its part of b anyway, to the same effect.
bool GainsFromPacking(const Product& product) {
  constexpr int64_t kFewestRows = 12;
  const bool is_scattered = product.b_strides.column != 1 || std::abs(product.b_strides.row) > 2 * kStripColumns;
  return product.m > kFewestRows && product.n >= kStripColumns && is_scattered && !SuitsOneDnn(product);
}

// Whether it is in a loop, and its right operand is a matrix of f32 or f64 from outside that.
bool HasInvariantWeights(const ir::Op& op) {
  const ir::Value& weights = *op.operands[1];
  if (weights.type.rank() != 2 || !ir::IsFloat(weights.type.dtype) || ir::IsHalf(weights.type.dtype)) return false;
  for (const ir::Region* region = op.parent; region != weights.region; region = region->parent->parent) {
    if (region->parent->kind == ir::OpKind::kWhile) return true;
  }
  return false;
}

class MatMul {
 public:
  explicit MatMul(const ir::Op& op) : op_(op), may_pack_(HasInvariantWeights(op)) {}

  absl::Status operator()(CpuStream& stream, const Launch& launch) const {
    Tensor& c = launch.results[0];
    EDDY_RETURN_IF_ERROR(stream.Allocate(c));
    return launch.operands[0]->size() == 0 ? Fill(stream, c) : Into(stream, launch.operands, c, false);
  }

  // `c` is row-major, and the factors have elements.
  absl::Status Into(CpuStream& stream, absl::Span<const Tensor* const> operands, const Tensor& c, bool adds) const {
    const Tensor &a = *operands[0], &b = *operands[1];
    const bool small_a = IsSmall(a.shape), small_b = IsSmall(b.shape);
    // The order of a sum may depend on how the factors lie, unless both are small.
    if (const Tensor& small = small_a ? a : b; small_a != small_b && !small.IsRowMajor()) {
      EDDY_ASSIGN_OR_RETURN(const Tensor copy, InOrder(stream, small, RowMajorOrder(small.rank())));
      absl::InlinedVector<const Tensor*, 4> others(operands.begin(), operands.end());
      others[small_a ? 0 : 1] = &copy;
      return Into(stream, others, c, adds);
    }
    Product product = ProductOf(a, b, c);
    product.accumulate = adds;
    if (op_.kind == ir::OpKind::kMatMulRow) {
      const ProductsAhead::Row row = {*operands[2], op_.axis(), operands[3]->immediate.As<int64_t>()};
      EDDY_ASSIGN_OR_RETURN(const bool done, stream.products_ahead().Multiply(stream, &op_, row, product));
      if (done) return absl::OkStatus();
    }
    LoopNest batch;
    for (int axis = c.rank() - 3; axis >= 0; --axis) {
      batch.Coalesce({c.shape[axis], {a.strides[axis], b.strides[axis], c.strides[axis]}});
    }
    StackBatch(product, batch);
    if (may_pack_ && !b.is_immediate() && GainsFromPacking(product)) {
      EDDY_ASSIGN_OR_RETURN(const Tensor* strips, stream.packed_weights().Find(stream, &op_, b));
      if (strips != nullptr) {
        product.b = Data(*strips);
        product.b_strides = {kStripColumns, 1};
        product.b_strip_stride = strips->strides[0];
        return MultiplyInTiles(stream, c.dtype, product, batch);
      }
    }
    if (batch.depth() == 0) TransposeColumn(product);
    return small_a && small_b ? MultiplyInTiles(stream, c.dtype, product, batch)
                              : Multiply(stream, c.dtype, product, batch);
  }

 private:
  const ir::Op& op_;
  const bool may_pack_;
};

class MatMulAdd final : public Kernel {
 public:
  explicit MatMulAdd(const ir::Op& op)
      : multiply_(op),
        add_(NewElementwiseKernel(FindElementOp(ir::OpKind::kAdd, op.result()->type.dtype))),
        may_wait_(op.Find(ir::Attr::kMayWait) != nullptr && op.Bool(ir::Attr::kMayWait)) {}

  absl::Status Run(Stream& any, const Launch& launch) const override {
    CpuStream& stream = static_cast<CpuStream&>(any);
    const Tensor &a = *launch.operands[0], &b = *launch.operands[1], &sum = *launch.operands[2];
    Tensor& c = launch.results[0];
    if (sum.is_immediate() && sum.immediate.bits == 0 && !IsSmall(sum.shape)) return multiply_(stream, launch);
    c.SetRowMajorStrides();
    // Only where each element's terms are summed in one go do the bits stay those of a product and then a sum.
    const Product product = ProductOf(a, b, sum);
    const bool in_one_go = product.k > 0 && product.k <= kTermsAtOnce && !IsLargeEnoughForOneDnn(product);
    WaitingProducts& waiting = stream.waiting_products();
    if (may_wait_ && waiting.Has(sum)) {
      c = sum;
      return in_one_go ? waiting.Add(stream, product, c) : AddNow(stream, launch);
    }
    if (in_one_go && Reuse(launch, 2, c)) {
      const bool waits = may_wait_ && waiting.Open(stream, product, c);
      return waits ? waiting.Add(stream, product, c) : multiply_.Into(stream, launch.operands, c, true);
    }
    Tensor term = {.dtype = c.dtype, .shape = c.shape};
    EDDY_RETURN_IF_ERROR(multiply_(stream, {launch.operands, 0, {&term, 1}}));
    return add_->Run(stream, {{&sum, &term}, (launch.donated >> 2) | 2, launch.results});
  }

 private:
  // After those that wait, to the result.
  absl::Status AddNow(CpuStream& stream, const Launch& launch) const {
    const Tensor& c = launch.results[0];
    EDDY_RETURN_IF_ERROR(stream.waiting_products().Settle(stream, c));
    Tensor term = {.dtype = c.dtype, .shape = c.shape};
    EDDY_RETURN_IF_ERROR(multiply_(stream, {launch.operands, 0, {&term, 1}}));
    return stream.Add(term, c);
  }

  const MatMul multiply_;
  const std::unique_ptr<Kernel> add_;
  const bool may_wait_;
};

}  // namespace

std::unique_ptr<Kernel> NewMatMulKernel(const ir::Op& op) { return MakeKernel(MatMul(op)); }

std::unique_ptr<Kernel> NewMatMulAddKernel(const ir::Op& op) { return std::make_unique<MatMulAdd>(op); }

}  // namespace eddy::kernels::cpu
