// Applies a row function to strided tensors.
#ifndef EDDY_KERNELS_CPU_ELEMENTWISE_H_
#define EDDY_KERNELS_CPU_ELEMENTWISE_H_

#include <memory>

#include "absl/types/span.h"
#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/rows.h"

namespace eddy::kernels::cpu {

struct ElementOp {
  ir::OpKind kind;
  RowFunction row;
  // For each element.
  int cost = 1;
  // For a half type `row` computes in f32. These convert its operands, and its result unless that is bool.
  RowFunction widen = nullptr;
  RowFunction narrow = nullptr;
};

// For any elementwise op but `cast`, on a dtype that it allows.
ElementOp FindElementOp(ir::OpKind kind, ir::DType dtype);
ElementOp CastOp(ir::DType from, ir::DType to);
ElementOp ElementOpOf(const ir::Op& op);

// Sets the elements that `target` views. An input has its shape or rank 0, and is either the same view or apart from
// it.
absl::Status Map(CpuStream& stream, const ElementOp& op, absl::Span<const Tensor* const> inputs, const Tensor& target);

std::unique_ptr<Kernel> NewElementwiseKernel(const ElementOp& op);
std::unique_ptr<Kernel> NewIotaKernel();

}  // namespace eddy::kernels::cpu

#endif  // EDDY_KERNELS_CPU_ELEMENTWISE_H_
